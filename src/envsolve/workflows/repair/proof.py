"""Runs the user's own command, which shows the faults that no import does, and finds the packages that it fails in."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envsolve.environment.prefix import Prefix
from envsolve.errors import InputError
from envsolve.explain import traceback
from envsolve.names import UnreadableSourceError, imports_in, module_at
from envsolve.verify.imports import Step, StepFailure
from envsolve.workflows.explain import read_prefix
from envsolve.workflows.repair.failed_command import FailedCommand
from envsolve.workflows.repair.imports import ImportCheck

MINUTES = 15  # for one run
_PATH = re.compile(r"[^\s\"'=;&|()]+")
_WORD = re.compile(r"(?<![\w./])\w+")
_SOURCE_FILE = re.compile(r"[^\s\"':\0]+\.py\b")


def check_command(command: str, prefix: Prefix) -> None:
    """Raises InputError for a command that would run this very environment, even when it is tried in a copy."""
    for word in _PATH.findall(command):
        folder = Path(os.path.expanduser(word)).parent  # noqa: PTH111 - pathlib's raises for an unknown user
        if folder != Path() and folder.resolve() == prefix.python.parent:
            raise InputError(
                f"--prove-with: {word} would not run in the copies in which changes are tried. The command is run "
                "with the environment active, so it needs no path into it"
            )


def failure_of(command: str, check: ImportCheck) -> StepFailure | None:
    """How the command fails in the environment that is being checked. It gets the user's own variables."""
    deadline = time.monotonic() + 60 * MINUTES
    variables = check.prefix.activation() | {"MPLBACKEND": "agg"}
    failure = check.runner.run_command(Step(command=command), variables, deadline)
    if time.monotonic() >= deadline:
        raise InputError(f"--prove-with: `{command}` did not end in {MINUTES} minutes. Give one that is quick")
    return failure


def faults_of(command: str, check: ImportCheck) -> list[FailedCommand]:
    """One fault if the command fails. What that needs of the environment's files is read now, since a copy changes."""
    failure = failure_of(command, check) if command else None
    if failure is None:
        return []
    passed: dict[str, list[str]] = {}
    for file in traceback.frames(failure.log):
        if package := check.owner(module_at(file)):
            passed.setdefault(package, []).extend(_imported_by(check.prefix.sites[0] / file, check))
    absent = check.absent(failure)
    fault = FailedCommand(
        failure=failure,
        seen_in=check.selection,
        contents=read_prefix(check.prefix.path),
        passed=passed,
        called=list(dict.fromkeys(_called(failure, check))),
        lacking=absent.provider if absent and check.selection.find(absent.provider) is None else "",
        is_the_machines=check.runner.is_the_machines(failure),
    )
    return [fault]


def _called(failure: StepFailure, check: ImportCheck) -> Iterator[str]:
    """The packages that the user's own files in the traceback import, and those that the command names."""
    command = failure.step.command
    for name in dict.fromkeys(reversed(_SOURCE_FILE.findall(f"{command} {failure.log}"))):
        if "-packages" not in name:
            yield from _imported_by(Path(name), check)
    yield from filter(None, map(check.owner, _WORD.findall(command)))


def _imported_by(file: Path, check: ImportCheck) -> list[str]:
    with suppress(OSError, UnreadableSourceError):
        owners = (check.owner(use.name) for use in imports_in(file.read_bytes(), file.name))
        return list(filter(None, owners))
    return []
