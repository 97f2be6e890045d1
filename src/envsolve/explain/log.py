"""Reads a log, and finds texts in it in time proportional to its length."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from envsolve.errors import InputError, redact

MAX_BYTES = 64 * 2**20
REACH = 400  # a match starts within this many characters of a cue, and is no longer
_QUOTED = 160  # characters of its line that are shown on each side of a match

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
# Notebooks make a link of each frame's path.
_LINK = re.compile(r"\[([^\[\]\n]{1,400})\]\([a-z-]{4,30}:[^\s()]{1,600}\)")
_CRAMPED = re.compile(r"Error(?:\uff1a|:(?=[A-Za-z])| : )")  # as people retype it
_LEVEL = re.compile(r"error|exception|warn|info", re.IGNORECASE)
_QUOTES = "`\u2018\u2019\u00ab\u00bb\u201c\u201d\u201e"  # compilers quote in the locale's way


def read_log(path_or_dash: str) -> str:
    """The text of a file, or of standard input for "-"."""
    name = "standard input" if path_or_dash == "-" else path_or_dash
    try:
        if path_or_dash == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path_or_dash).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: a log may have at most {MAX_BYTES // 2**20} MiB; pass its end, with tail")
    text = data.decode(json.detect_encoding(data), errors="replace")
    # Text has the odd NUL too, from a crash or a terminal; archives and programs have them from the start.
    if text.count("\0", 0, 4096) > 4:
        raise InputError(f"{name}: this is a binary file; explain reads a log")
    return text


class Log:
    """A log without colour, in which a line break is a space, so that wrapping or joining lines changes no match."""

    def __init__(self, text: str) -> None:
        plain = _LINK.sub(r"\1", _ESCAPES.sub("", text)).replace("**init**", "__init__")  # as Markdown leaves it
        plain = _CRAMPED.sub("Error: ", plain).replace(" in \\_", " in _")  # and a function's name, escaped
        lines = (" ".join(line.split()) for line in plain.splitlines())
        self._lines = "\n".join(filter(None, lines))
        self._added = ""  # before a message that was copied without its exception's name
        if len(self._lines) <= REACH and not _LEVEL.search(self._lines):
            self._added = "Error: "
            self._lines = self._added + self._lines
        self.text = self._lines.replace("\n", " ")
        for quote in _QUOTES:
            self.text = self.text.replace(quote, "'")

    def has(self, texts: Sequence[str]) -> bool:
        return any(text in self.text for text in texts)

    def windows(self, cues: Sequence[str], first: int = 0) -> list[tuple[int, int]]:
        """The stretches round the cues from a position on, in order and apart."""
        places = []
        for cue in cues:
            at = self.text.find(cue, first)
            while at >= 0:
                places.append(at)
                at = self.text.find(cue, at + REACH // 2)
        joined: list[tuple[int, int]] = []
        for at in sorted(places):
            start = joined.pop()[0] if joined and at - REACH <= joined[-1][1] else max(0, at - REACH)
            joined.append((start, at + REACH))
        return joined

    def matches(self, pattern: re.Pattern[str], windows: Sequence[tuple[int, int]]) -> Iterator[re.Match[str]]:
        """A pattern never sees more than a few REACH of text at once, so a careless `.*` stays linear too."""
        for at, end in windows:
            while at < end:
                limit = min(end, at + 2 * REACH)
                found = pattern.search(self.text, at, limit + REACH)
                if found and found.start() < limit:
                    yield found
                    at = max(found.end(), at + 1)
                else:
                    at = limit

    def quote(self, start: int, end: int) -> str:
        """The lines of a match, cut at words where they are long, and safe to print."""
        first = len(self._added)
        start = max(first, start)
        low, high = max(first, start - _QUOTED), end + _QUOTED
        before, after = self._lines[low:start], self._lines[end:high]
        # Whole words only: half an address would get its password past redact.
        whole = "\n" in before or low == first
        before = before.rpartition("\n")[2] if whole else "... " + before.partition(" ")[2]
        whole = "\n" in after or high >= len(self._lines)
        after = after.partition("\n")[0] if whole else after.rpartition(" ")[0] + " ..."
        return redact("".join(filter(str.isprintable, before + self._lines[start:end].replace("\n", " ") + after)))
