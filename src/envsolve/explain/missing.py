"""Finds the errors by which Python says that a module, or a name in one, is not there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from envsolve.explain.log import Log
from envsolve.explain.traceback import Frame, frames_before, statement_before

_MOST = 200  # errors that are looked into, from the end of the log; each costs a reading of its traceback
_CUES = (
    "not import name",
    "has no attribute",
    "o module named",
    "get attribute",
    "AttributeError: No ",
    " does not exist",
)
_NAME = r"[A-Za-z_]\w{0,79}"
_DOTTED = rf"{_NAME}(?:\.{_NAME}){{0,12}}"
_QUOTE = "['\"]?"  # people who retype an error change its quotes, or leave them out
_HALF_IMPORTED = r"(?P<circular>partially initialized )?"
_PATTERNS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"[Cc]annot import name ?{_QUOTE}(?P<name>{_NAME})\b{_QUOTE}"
        rf"(?: ?from ?{_HALF_IMPORTED}(?:module )?{_QUOTE}(?P<module>{_DOTTED})\b{_QUOTE}"
        r"(?: \(most likely due to a circular import\))?"
        r"(?: \((?P<path>[^()]{1,300}\.(?:py|so|pyd)|unknown location)\))?)?",
        rf"{_HALF_IMPORTED}\b[Mm]odule {_QUOTE}(?P<module>{_DOTTED}){_QUOTE}(?: from '(?P<path>[^']{{1,300}})')?"
        rf" has no attribute {_QUOTE}(?P<name>{_NAME})\b{_QUOTE}",
        rf"'module' object has no attribute '(?P<name>{_NAME})'",
        rf"AttributeError: No (?P<module>{_DOTTED}) attribute (?P<name>{_NAME})\b",  # as lazy_loader words it
        rf"AttributeError: (?P<module>{_DOTTED})\.(?P<name>{_NAME}) does not exist",  # of a module of settings
        rf"Can't get attribute '(?P<name>{_NAME})' on <module '(?P<module>{_DOTTED})' from '(?P<path>[^']{{1,300}})'",
        rf"[Nn]o module named ?{_QUOTE}(?P<module>{_DOTTED})\b{_QUOTE}"
        rf"(?:; '(?P<not_package>{_DOTTED})' is not a package)?",
    )
]
_PYTHON_2 = re.compile(r"No module named \w|cannot import name \w+$")  # it alone leaves the quotes out
_IMPORTED = re.compile(rf"\b(?:from|import) (\.*{_DOTTED})")
_FROM_IMPORT = re.compile(
    rf"\bfrom (?P<module>{_DOTTED}) import \(? ?(?P<names>{_NAME}(?: as \w+)?(?:, ?{_NAME}(?: as \w+)?)*)"
)


@dataclass(frozen=True, kw_only=True)
class MissingInLog:
    """One ImportError, ModuleNotFoundError or AttributeError."""

    module: str
    name: str  # empty where the module itself is missing
    path: str  # of the module's file, if the error gives it
    is_bare_folder: bool  # a folder with no `__init__.py` was imported as the module
    is_attribute: bool  # the name was sought as an attribute of the module, and not by an import
    circular: bool  # the module was still being imported
    not_package: bool  # a plain file was found in place of the top-level package
    on_python_2: bool
    names_exception: bool  # the message follows the name of its exception, as when Python prints it
    start: int
    end: int
    frames: list[Frame]
    statement: str  # the code that failed, with whatever follows it in the log

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def top(self) -> str:
        """The top-level module."""
        return self.module.partition(".")[0]

    @property
    def is_top_module(self) -> bool:
        return "." not in self.dotted

    @property
    def is_relative_import(self) -> bool:
        return bool(self.frames) and self.statement.lstrip().startswith("from .")

    @cached_property
    def imported_with_it(self) -> list[str]:
        """What else the failing statement imports from there. A release that lacks one of these would fail next."""
        statement = _import_statement(self.statement) if self.frames else None
        if statement is None or not f"{statement[0]}.".startswith(f"{self.module}."):
            return []
        module, names = statement
        return [f"{module}.{name}" for name in names if name != self.name]


def find_missing_names(log: Log, aliases: Mapping[str, str] = {}) -> list[MissingInLog]:
    """The errors in the log's order, each name once, where the log says most of it.

    `aliases` are the modules that `np` and its like mean.
    """
    windows = log.windows(_CUES)
    matches = sorted((found for pattern in _PATTERNS for found in log.matches(pattern, windows)), key=re.Match.start)
    by_name = defaultdict(list)
    for missing in _read(matches[-_MOST:], log, aliases):
        by_name[missing.dotted].append(missing)
    return [max(same, key=lambda one: (bool(one.frames), one.names_exception)) for same in by_name.values()]


def _read(matches: list[re.Match[str]], log: Log, aliases: Mapping[str, str]) -> Iterator[MissingInLog]:
    for found in matches:
        groups = found.groupdict(default="")
        frames = frames_before(log.text, found.start())
        statement = statement_before(log.text, found.start(), frames)
        name, path = groups.get("name", ""), re.sub(r"\\+", "/", groups.get("path", ""))
        module = groups.get("module") or _module_in(statement, name, aliases)
        if name and found.end() == len(log.text) == found.end(found.lastindex or 0):  # a copy may end within a word
            module = _module_in(statement, name, aliases) or module
        if "._" in module and " attribute " in found[0]:  # the code reached a private module under a public name
            module = _public_name(module, _module_in(statement, name, aliases))
        on_python_2 = bool(_PYTHON_2.match(found[0])) and log.text.endswith("ImportError: ", 0, found.start())
        if on_python_2 and frames and not name:
            module = _in_full(module, statement, frames[0])
        if name and frames and _is_of_submodule(name, statement, frames[0]):
            module, name = f"{module}.{name}" if module else _absolute(f".{name}", frames[0]), ""
        if module:
            yield MissingInLog(
                module=module,
                name=name,
                path="" if path == "unknown location" else path,
                is_bare_folder=path == "unknown location",
                is_attribute=" attribute " in found[0] or found[0].startswith("AttributeError"),
                circular=bool(groups.get("circular")),
                not_package=groups.get("not_package") == module.partition(".")[0],
                on_python_2=on_python_2,
                names_exception=log.text.endswith(("Error: ", "error: ", "ERROR: "), 0, found.start()),
                start=found.start(),
                end=found.end(),
                frames=frames,
                statement=statement,
            )


def _is_of_submodule(name: str, statement: str, frame: Frame) -> bool:
    """`from . import a` in a package's `__init__.py` can only mean a submodule, though the error speaks of a name."""
    return frame.path.endswith("/__init__.py") and bool(re.match(rf" ?from \. import [\w, (]*\b{name}\b", statement))


def _public_name(module: str, spelt: str) -> str:
    """What the statement calls a module, if that is of the same project: `tensorflow.nn` for one of tensorflow_core."""
    return spelt if "." in spelt and module.startswith(spelt.partition(".")[0]) else module


def _in_full(rest: str, statement: str, frame: Frame) -> str:
    """The missing module. Python 2 prints an import's name from the missing part on: `b.c` if `a.b.c` lacks `a.b`."""
    first = rest.partition(".")[0]
    for imported in _IMPORTED.findall(statement):
        if imported == rest:
            return first
        if imported.endswith(f".{rest}"):
            return _absolute(imported.removesuffix(rest) + first, frame)
    return rest


def _absolute(module: str, frame: Frame) -> str:
    """Outside an environment, the log shows only the folder that a relative import starts from."""
    name = module.lstrip(".")
    if name == module:
        return module
    folders = (frame.file or frame.path).split("/")[: len(name) - len(module)]
    package = ".".join(folders if frame.file else folders[-1:])
    return f"{package}.{name}" if re.fullmatch(_DOTTED, package, re.ASCII) else name


def _module_in(statement: str, name: str, aliases: Mapping[str, str]) -> str:
    """The module in which a statement seeks a name. An old Python's error does not give it."""
    if (imported := _import_statement(statement)) and name in imported[1]:
        return imported[0]
    if found := re.search(rf"(?<![\w.])({_DOTTED})\.{name}\b", statement):
        top, dot, rest = found[1].partition(".")
        return aliases.get(top, top) + dot + rest
    return ""


def _import_statement(text: str) -> tuple[str, list[str]] | None:
    """The module and the names of the `from` import in a text."""
    found = _FROM_IMPORT.search(text)
    if found is None:
        return None
    return found["module"], [part.split()[0] for part in found["names"].split(",")]
