"""The table of log texts that explain recognises. docs/explain.md has each key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from packaging.specifiers import SpecifierSet

from envsolve.database.schema import Fact

Kind = Literal["error", "symptom", "general", "fallback", "build", "warning", "decoy", "clue"]


@dataclass(frozen=True, kw_only=True)
class Signature(Fact):
    id: str
    cues: tuple[str, ...]  # plain texts; the log must hold one
    patterns: tuple[str, ...] = ()  # sought round each cue; without any, the cue itself is the match
    context: tuple[str, ...] = ()  # plain texts; the log must hold one, anywhere
    unless: tuple[str, ...] = ()  # and none of these
    codes: tuple[int, ...] = ()  # the numbers of the CUDA errors that mean the same as the cues
    kind: Kind = "error"
    known: bool = False  # counts only where its `package` is an extension that the database knows
    nearby: bool = False  # a clue that counts only right beside the match that it explains
    values: Mapping[str, str] = field(default_factory=dict)  # what a match implies, beside its named groups
    requires: tuple[str, ...] = ()  # values without which a match does not count
    summary: str = ""
    fix: str = ""
    request: tuple[str, ...] = ()  # specs that the command adds to torch
    torch: SpecifierSet = field(default_factory=SpecifierSet)  # the releases that are free of the fault
    keep_torch: bool = True  # false: the log's torch release and CUDA are the fault
    lock: bool = True  # false: the fault lies in the machine or the code, so no command is offered
    prove: bool = False  # the command has --prove
    list_wheels: bool = False  # the answer adds which files the index has of `wanted`, or else of `package`
    detect: Literal["gpu", "driver", "glibc"] | None = None  # the command needs this, from the log or the machine

    def __post_init__(self) -> None:
        texts = self.cues + self.context + self.unless
        if not self.cues or any(not text or text != " ".join(text.split()) for text in texts):
            raise ValueError("cues, context and unless are texts with single spaces, and none at either end")
        if self.kind not in ("decoy", "clue") and not (self.summary and self.fix):
            raise ValueError(f"key {'fix' if self.summary else 'summary'} is missing")

    @property
    def yields(self) -> bool:
        """Whether any other row on the same words comes first."""
        return self.kind in ("general", "fallback")

    @cached_property
    def expressions(self) -> tuple[re.Pattern[str], ...]:
        """Compiled on first use, since most logs hold the cues of few rows. Raises ValueError for a bad pattern."""
        try:
            return tuple(re.compile(pattern, re.ASCII) for pattern in self.patterns or map(re.escape, self.cues))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"patterns: {error}") from error
