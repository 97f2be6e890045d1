"""Explains a SyntaxError that comes of the Python that ran, and not of a slip in the code."""

import ast
import re
import sys
from collections.abc import Iterator

from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.log import Log
from envsolve.explain.projects import Projects
from envsolve.explain.traceback import frames_before
from envsolve.model import PYTHON

_ERROR = re.compile(r"\^ (?:E )?SyntaxError: (?:invalid syntax|future feature annotations is not defined)")
_PYTHON_IN_PATH = re.compile(r"[Pp]ython-?3\.?(\d\d?)\b")
_OLDEST = 6  # the minor of Python 3 that has annotations and f-strings; the parser tells later syntax by itself
# A traceback shows one line. These make a statement of it, if it opens a block or lies among a function's parameters.
_COMPLETIONS = (
    "{}",
    "{} pass",
    "{}\n case _: pass",
    "try: pass\n{} pass",
    "def f({}): pass",
    "def f({} pass",
    "print({}",
)


def find_syntax_errors(log: Log, projects: Projects) -> Iterator[tuple[Diagnosis, int, int]]:
    """The first such error's cause, with its stretch of the log."""
    for found in log.matches(_ERROR, log.windows(["SyntaxError"])):
        frame = next(iter(frames_before(log.text, found.start())), None)
        if frame is None:
            continue
        line = frame.source.strip(" ^").removeprefix("E ").removesuffix(" E")
        needed = 7 if "future feature" in found[0] else _oldest_python_for(line)
        running = _PYTHON_IN_PATH.search(frame.path)
        if needed and running and int(running[1]) >= needed:
            needed = None
        user = projects.name_of(frame.module, frame.file) if frame.module else ""
        if needed or user:
            yield _diagnosis(user, needed, projects), found.start(), found.end()
            return


def _diagnosis(user: str, needed: int | None, projects: Projects) -> Diagnosis:
    if needed is None:
        return Diagnosis(
            id="other-python",
            kind="general",
            summary=f"This Python cannot read the installed {user}, which was written for another Python.",
            advice=f"Use a Python that {user} supports; most often that is a newer one.",
        )
    return Diagnosis(
        id="newer-syntax",
        kind="error",
        summary=f"{user or 'This code'} uses syntax that this Python is too old to read. Python 3.{needed} has it.",
        advice=f"Run it with Python 3.{needed} or newer.",
        change=LockChange(specs=(*projects.specs_keeping(user), f"{PYTHON}>=3.{needed}")),
    )


def _oldest_python_for(line: str) -> int | None:
    """The minor of Python 3 that a line needs; None if the line is faulty, or has nothing new."""
    for text in (completion.format(line) for completion in _COMPLETIONS):
        for minor in range(_OLDEST, sys.version_info.minor + 1):
            try:
                tree = ast.parse(text, feature_version=(3, minor))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
            return minor if minor > _OLDEST or any(map(_is_not_in_python_2, ast.walk(tree))) else None
    return None


def _is_not_in_python_2(node: ast.AST) -> bool:
    match node:
        case ast.AnnAssign() | ast.JoinedStr() | ast.YieldFrom() | ast.Nonlocal() | ast.AsyncFunctionDef():
            return True
        case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()):
            return True
        case ast.arguments(kwonlyargs=[_, *_]) | ast.ClassDef(keywords=[_, *_]) | ast.Raise(cause=ast.expr()):
            return True
        case ast.Call(func=ast.Name(id="print"), keywords=[_, *_]):
            return True
    return False
