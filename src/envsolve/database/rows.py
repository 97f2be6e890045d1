"""Turns the rows of a TOML file into the schema's dataclasses, naming the file and key of whatever is wrong."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields
from datetime import date
from difflib import get_close_matches
from functools import cache
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import tomli  # compiled, unlike tomllib, and every command starts by reading these files
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from envsolve.database.c_apis import CApiBreak
from envsolve.database.changes import Change, Definitions, NamingHabits
from envsolve.database.checks import Check, with_script
from envsolve.database.frameworks import Framework, Library, Module, RuntimeInfo, WheelInfo
from envsolve.database.generators import Generator
from envsolve.database.gpu_targets import GpuTarget
from envsolve.database.inputs import BaseImage, CudaName, KnownModules, Residue, ServedChannel
from envsolve.database.schema import (
    FORMAT,
    Backend,
    GpuModel,
    Host,
    PackageInfo,
    Platform,
    Policy,
    Recipe,
    Rule,
    Run,
    Toolkit,
)
from envsolve.database.signatures import Signature
from envsolve.database.system import SystemLibrary
from envsolve.errors import InputError
from envsolve.model import Arch, Archs, Build
from envsolve.model.runtime import parse_arch


def _requirement(text: str) -> Requirement:
    requirement = Requirement(text)
    requirement.name = canonicalize_name(requirement.name)
    return requirement


TABLES: dict[str, type] = {
    "backend": Backend,
    "base_image": BaseImage,
    "build": Build,
    "change": Change,
    "check": Check,
    "cuda_name": CudaName,
    "definitions": Definitions,
    "framework": Framework,
    "generator": Generator,
    "c_api_break": CApiBreak,
    "known_modules": KnownModules,
    "library": Library,
    "module": Module,
    "naming_habits": NamingHabits,
    "runtime": RuntimeInfo,
    "gpu": GpuModel,
    "gpu_target": GpuTarget,
    "host": Host,
    "package": PackageInfo,
    "platform": Platform,
    "policy": Policy,
    "recipe": Recipe,
    "residue": Residue,
    "rule": Rule,
    "run": Run,
    "served_channel": ServedChannel,
    "signature": Signature,
    "system_library": SystemLibrary,
    "toolkit": Toolkit,
    "wheel": WheelInfo,
}
_FANS_OUT = ("version", "platform", "cuda", "rocm")  # a list under one of these keys of a build stands for a row each
_PARSERS: dict[Any, Callable[[str], Any]] = {
    Version: cache(Version),
    SpecifierSet: cache(SpecifierSet),
    Requirement: cache(_requirement),
    NormalizedName: canonicalize_name,
    Arch: parse_arch,
    Archs: cache(Archs.parse),
}
_WORDS = {
    str: "text in quotes",
    bool: "true or false",
    int: "a number",
    date: "a date",
    list: "a list",
    dict: "a table",
}
Converter = Callable[[Any], Any]


def toml_files(folder: Path) -> list[Path]:
    """The constraint files in a folder and below it, in the order in which they are read. RULES.TOML is one too."""
    return sorted(folder.rglob("*.[tT][oO][mM][lL]"))


def read_rows(path: Path) -> Iterator[tuple[str, Any, str]]:
    """Each row of a file: its table, its value, and where it stands."""
    document = _document(path)
    _check_format(document.pop("format", None), path)
    defaults = document.pop("defaults", {})
    for table in [*document, *_typed(defaults, dict, f"{path}: defaults")]:
        if table not in TABLES:
            raise InputError(f"{path}: unknown key {table}{_hint(table, TABLES)}")
    for table, rows in document.items():
        shared = _typed(defaults.get(table, {}), dict, f"{path}: defaults.{table}")
        for number, row in enumerate(_typed(rows, list, f"{path}: {table}")):
            place = f"{path}: {table}[{number}]"
            for single in _fan_out(table, shared | _typed(row, dict, place)):
                keys = with_script(single, path.parent, place) if table == "check" else single
                yield table, _convert(TABLES[table], keys, place), place


def _document(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1]  # its repr shows what is invisible, such as a non-breaking space
        raise InputError(f"{path}: {error}: {line[:120]!r}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def _check_format(found: object, path: Path) -> None:
    if found == FORMAT:
        return
    if found is None:
        problem = "is missing"
    elif isinstance(found, str):
        problem = "is a number, without quotes"
    else:
        problem = f"{found!r} needs a newer envsolve"
    raise InputError(f"{path}: key format {problem}; this one reads `format = {FORMAT}`")


def _typed(value: Any, kind: type, place: str) -> Any:
    if type(value) is not kind:
        raise InputError(f"{place}: expected {_WORDS[kind]}")
    return value


def _hint(word: str, known: Mapping[str, Any]) -> str:
    return "".join(f" (did you mean {close}?)" for close in get_close_matches(word, known, n=1))


def _fan_out(table: str, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A build whose version, platform or runtime is a list gives a row for each combination."""
    keys = [key for key in _FANS_OUT if table == "build" and isinstance(row.get(key), list)]
    for values in product(*(row[key] for key in keys)):
        yield row | dict(zip(keys, values, strict=True))


def _convert(kind: type, row: dict[str, Any], place: str) -> Any:
    """One row as its table's dataclass."""
    converters, required = _keys(kind)
    values = {}
    for key, value in row.items():
        if key not in converters:
            raise InputError(f"{place}: unknown key {key}{_hint(key, converters)}")
        try:
            values[key] = converters[key](value)
        except ValueError as error:
            raise InputError(f"{place}.{key}: {str(error).splitlines()[0]}") from error
    for key in required:
        if key not in values or (type(row[key]) is str and not row[key].strip()):
            raise InputError(f"{place}: key {key} is missing")
    try:
        return kind(**values)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


@cache
def _keys(kind: type) -> tuple[dict[str, Converter], list[str]]:
    """For one table: the converter of each key, and the keys that are required."""
    hints = get_type_hints(kind)
    converters = {f.name: _converter(hints[f.name]) for f in fields(kind) if f.metadata.get("key", True)}
    return converters, [f.name for f in fields(kind) if f.default is MISSING and f.default_factory is MISSING]


def _converter(hint: Any) -> Converter:
    """A function that checks a TOML value against a field's type and converts it. It raises ValueError."""
    origin, parts = get_origin(hint), get_args(hint)
    if parser := _PARSERS.get(hint):
        return lambda value: parser(_plain(value, str))
    if origin in (Union, UnionType):
        return _converter(parts[0])
    if origin is Literal:
        return lambda value: value if value in parts else _fail(f"one of {', '.join(parts)}", value)
    if origin is tuple:
        item = _converter(parts[0])
        return lambda value: tuple(map(item, _plain(value, list)))
    if origin is Mapping:
        item = _converter(parts[1])
        return lambda value: {key: item(inner) for key, inner in _plain(value, dict).items()}
    return lambda value: _plain(value, hint)


def _plain(value: Any, kind: type) -> Any:
    return value if type(value) is kind else _fail(_WORDS[kind], value)


def _fail(expected: str, value: Any) -> Any:
    raise ValueError(f"expected {expected}, found {value!r}")
