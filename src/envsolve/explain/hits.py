"""Where the database's signatures match a log, and the values that they read there."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, get_args

from envsolve.database import Database
from envsolve.database.signatures import Kind, Signature
from envsolve.errors import InputError
from envsolve.explain.log import REACH, Log

_MOST_GENERAL = 200  # matches of general rows that are kept, from the end of the log
_FALLBACK_REACH = 100_000  # characters at the log's end in which fallback rows, whose cues are common words, are sought
_VERSIONS = frozenset({"torch", "torch_cuda", "cuda", "driver_cuda", "gpu", "driver", "glibc"})
_VERSION = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4}){0,3}")
PLAIN_NAME = re.compile(r"\w[\w.+-]{0,79}", re.ASCII)
_MODEL = re.compile(r"\w[\w -]{0,79}", re.ASCII)
_BOUND = re.compile(r"((==|!=|~=|[<>]=?)[0-9][\w.*]{0,20},?){1,20}", re.ASCII)
# How programs print the number of a CUDA error, when they give neither its name nor its text.
_CODE_CUES = ("CUDA", "cuda", "Cuda", "cuInit")
_CODE = re.compile(
    r"(?:(?:CUDA|[Cc]uda)[ _]?(?:[Rr]untime |[Dd]river )?(?:API )?(?:[Ee]rror|ERROR|failure)(?: code)?"
    r"|(?:CUDA|[Cc]uda) \w+ failed with error(?: code)?"
    r"|Error while calling cuda\w+\(.{0,200}? code"
    r"|cudaError_t|cudaGetDeviceCount(?:\(\))? (?:returned|failed with error)|cuInit(?:\(0?\))?(?: failed| returned)?)"
    r"(?: ?[:=] ?| )[(\[]?(?P<code>[1-9]\d{0,2})\b(?![.:]\d)"
)


@dataclass(frozen=True, kw_only=True)
class Hit:
    signature: Signature
    start: int
    end: int
    values: Mapping[str, str]  # each a plain version or name, and nothing else of the log


def is_extension(name: str, db: Database) -> bool:
    """Whether the database knows a package to be compiled against torch or CUDA."""
    info = db.info(name)
    return info.companion or info.links_torch or info.needs_nvcc


class Stretch(Protocol):
    """Anything that lies between two positions of a log."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


def overlap(one: Stretch, other: Stretch) -> bool:
    """Whether two stretches of a log share a character."""
    return one.start < other.end and other.start < one.end


def find_errors(log: Log, db: Database) -> list[Hit]:
    """The matches of every row but the clues, in the log's order.

    A match that lies inside another is part of that one's message. A general row yields to any other that it touches.
    """
    hits = [hit for row in db.signatures.values() if row.kind != "clue" for hit in _find(row, log, db)]
    hits += _find_error_codes(log, db)
    hits.sort(key=lambda hit: (hit.start, -hit.end, get_args(Kind).index(hit.signature.kind)))
    particular: list[Hit] = []
    for hit in hits:
        if hit.signature.yields:
            continue
        if not particular or hit.end > particular[-1].end or _is_level_with(hit, particular[-1]):
            particular.append(hit)
    general = [hit for hit in hits if hit.signature.kind == "general"][-_MOST_GENERAL:]
    general += [hit for hit in hits if hit.signature.kind == "fallback"][-_MOST_GENERAL:]
    free = [hit for hit in general if not any(overlap(hit, other) for other in particular)]
    return sorted(particular + free, key=_start)


def _is_level_with(one: Hit, other: Hit) -> bool:
    """Two rows of one kind on the very same words are both kept, since only one may turn out to count."""
    return (one.start, one.end, one.signature.kind) == (other.start, other.end, other.signature.kind)


def _find(signature: Signature, log: Log, db: Database) -> Iterator[Hit]:
    """Each place where a row's texts match. Raises InputError for a row with a bad pattern."""
    start = len(log.text) - _FALLBACK_REACH if signature.kind == "fallback" else 0
    windows = log.windows(signature.cues, max(0, start))
    if not windows or not _applies(signature, log):
        return
    try:
        expressions = signature.expressions
    except ValueError as error:
        raise InputError(f"{db.places.get(id(signature), signature.id)}.{error}") from error
    for expression in expressions:
        for found in log.matches(expression, windows):
            groups = {key: text for key, text in found.groupdict().items() if text}
            values = _plain_values({**signature.values, **groups}, db)
            if not signature.known or "package" not in values or is_extension(values["package"], db):
                yield Hit(signature=signature, start=found.start(), end=found.end(), values=values)


def _find_error_codes(log: Log, db: Database) -> Iterator[Hit]:
    """Each place where the log gives the number of a CUDA error that a row lists under `codes`."""
    rows = {code: row for row in db.signatures.values() for code in row.codes}
    for found in log.matches(_CODE, log.windows(_CODE_CUES)):
        row = rows.get(int(found["code"]))
        if row and _applies(row, log):
            yield Hit(signature=row, start=found.start(), end=found.end(), values=row.values)


def _applies(signature: Signature, log: Log) -> bool:
    if log.has(signature.unless):
        return False
    return not signature.context or log.has(signature.context)


def _plain_values(groups: Mapping[str, str], db: Database) -> dict[str, str]:
    """Those of a match's groups that have the form of a version, a bound or a name. The others are dropped."""
    values = {}
    for key, text in groups.items():
        if minor := groups.get(f"{key}_minor"):  # sm_86 and cu118 are written without their dot
            text = f"{text}.{minor}"
        if key == "bound":
            text = text.replace(" ", "")
        if _form_of(key).fullmatch(text):
            values[key] = db.canonical(text) if key in ("package", "wanted") else text
    return values


def _form_of(key: str) -> re.Pattern[str]:
    if key in _VERSIONS:
        return _VERSION
    return {"gpu_name": _MODEL, "bound": _BOUND}.get(key, PLAIN_NAME)


class Clues:
    """What a log says of the machine and the versions. Of two clues the earlier row wins, then the nearer match."""

    def __init__(self, log: Log, db: Database) -> None:
        rows = (sorted(_find(row, log, db), key=_start) for row in db.signatures.values() if row.kind == "clue")
        self._rows = [row for row in rows if row]

    def near(self, start: int, end: int) -> dict[str, str]:
        """The values that hold for an error at a stretch of the log."""
        values: dict[str, str] = {}
        for row in self._rows:
            after = bisect(row, start, key=_start)
            clue = min(row[max(0, after - 1) : after + 1], key=lambda clue: _gap(clue, start, end))
            if not clue.signature.nearby or _gap(clue, start, end) <= REACH:
                values = {**clue.values, **values}
        return values

    def error_after(self, position: int) -> bool:
        """Whether the log has an error message after a position."""
        return any("error" in row[-1].values and row[-1].start >= position for row in self._rows)


def _start(hit: Hit) -> int:
    return hit.start


def _gap(hit: Hit, start: int, end: int) -> int:
    return max(hit.start - end, start - hit.end)
