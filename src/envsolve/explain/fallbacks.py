"""An import that fails quietly: the package sets the name to None, and the error comes where that is first used."""

import ast
import re
from collections.abc import Iterator

from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import ReleaseReader
from envsolve.explain.log import Log
from envsolve.explain.moves import adding
from envsolve.explain.projects import Projects
from envsolve.explain.traceback import Frame, frames_before, statement_before
from envsolve.names import is_stdlib, parsing
from envsolve.names.uses import imported_module

_ERROR = re.compile(r"'NoneType' object (?:has no attribute '(?P<attribute>\w{1,80})'|is not callable)", re.ASCII)


def find_fallback_to_none(
    log: Log, projects: Projects, releases: ReleaseReader
) -> Iterator[tuple[Diagnosis, int, int]]:
    """The cause of the log's last use of None, with its stretch of the log, if that stands for an import."""
    for found in list(log.matches(_ERROR, log.windows(["'NoneType' object"])))[-1:]:
        frames = frames_before(log.text, found.start())
        if not frames or not frames[0].module:
            continue
        use = rf"\.{found['attribute']}\b" if found["attribute"] else r"\("
        names = re.findall(rf"(?<![\w.])(\w+){use}", statement_before(log.text, found.start(), frames))
        user = projects.name_of(frames[0].module, frames[0].file)
        if not names or not projects.may_offer(user):
            continue
        source = releases.source(user, frames[0].module, projects.up_to_installed(user))
        origins = _fallbacks(source, frames[0])
        if name := next((name for name in names if name in origins), ""):
            yield _diagnosis(name, origins[name], user, projects), *found.span()


def _diagnosis(name: str, origin: str, user: str, projects: Projects) -> Diagnosis:
    needed, change = projects.name_of(origin), None
    summary = f"{projects.label(user)} could not import {origin}, so it set {name} to None and went on."
    advice = f"`python -c 'import {origin}'` shows why."
    if needed == user:
        advice += f" That is a part of {user} itself, which may not have been built."
    elif is_stdlib(origin):
        advice += " That is a part of Python, which this one lacks."
    else:
        advice += f" Install {needed}, or else a release of it that fits."
        change = adding(needed, user, projects)
    return Diagnosis(
        id="import-fell-back", kind="general", summary=summary, advice=advice, change=change, in_packages=False
    )


def _fallbacks(source: bytes, frame: Frame) -> dict[str, str]:
    """The names that a file imports in a `try` or an `if`, and otherwise sets to None; each with its module."""
    try:
        tree = parsing.whole(source)
    except parsing.UnreadableSourceError:
        return {}
    package = frame.file.rpartition("/")[0].replace("/", ".")
    found: dict[str, str] = {}
    for statement in tree.body:
        if isinstance(statement, ast.Try | ast.If):
            found |= dict(_imports(statement, package))
    outside_functions = (statement for statement in tree.body if isinstance(statement, ast.Try | ast.If | ast.Assign))
    unset = {name for statement in outside_functions for name in _set_to_none(statement)}
    return {name: module for name, module in found.items() if name in unset}


def _imports(statement: ast.stmt, package: str) -> Iterator[tuple[str, str]]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name.partition(".")[0], alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module := imported_module(node, package)):
            for alias in node.names:
                yield alias.asname or alias.name, module if node.module else f"{module}.{alias.name}"


def _set_to_none(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign) and re.fullmatch(r"\(?None(, None)*\)?", ast.unparse(node.value)):
            names = (name for target in node.targets for name in ast.walk(target))
            yield from (name.id for name in names if isinstance(name, ast.Name))
