"""Finds the errors by which Python says that a class lacks an attribute, or that a function refuses its arguments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envsolve.explain.log import Log
from envsolve.explain.traceback import Frame, frames_before, statement_before

_MOST = 20  # errors that are looked into, from the end of the log
_CUES = ("keyword argument", "has no attribute", "() takes", "() missing", "multiple values for", "AttributeError: ")
_NAME = r"[A-Za-z_]\w{0,79}"
_CLASS = r"[A-Z]\w{0,79}"
_FUNCTION = rf"(?<![\w.])(?:(?:\w+\.)*?(?P<owner>{_NAME})\.(?:\w+\.<locals>\.)?)?(?P<function>{_NAME})\(\)"
_PATTERNS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_FUNCTION} got an unexpected keyword argument '(?P<keyword>{_NAME})'",
        rf"{_FUNCTION} got multiple values for (?:keyword )?argument '(?P<repeated>{_NAME})'",
        rf"{_FUNCTION} takes (?:from \d+ to )?\d+ positional arguments? but (?P<positional>\d\d?)\b",
        rf"{_FUNCTION} takes (?:exactly|at most) \d+ arguments? \((?P<positional>\d\d?) given\)",
        rf"{_FUNCTION} missing \d+ required (?:positional|keyword-only) arguments?: '(?P<omitted>{_NAME})'",
        rf"'(?:\w+\.)*(?P<owner>{_NAME})' object has no attribute '(?P<attribute>{_NAME})\b'?",
        rf"type object '(?P<owner>{_NAME})' has no attribute '(?P<attribute>{_NAME})\b'?",
        rf"AttributeError: (?P<owner>[A-Z]\w+) has no attribute (?P<attribute>{_NAME})\b",
        r"AttributeError: (?P<attribute>_?[A-Z\d][A-Z\d_]{0,79})(?= |$)",  # as an enum words it before Python 3.11
    )
]
# An error about one of these says that a value is of the wrong type, and not that a class has changed.
_PLAIN_VALUES = re.compile(r"[a-z]+|builtin_\w+|\w+_descriptor|NoneType|Namespace|OrderedDict|Tensor")
CONSTRUCTORS = ("__init__", "__new__")
_CALL = re.compile(rf"(?<![\w.)\]])((?:{_NAME}\.)*{_NAME})\(")


@dataclass(frozen=True, kw_only=True)
class MemberUse:
    """What some code asks of a class or a function. Of the last four fields, at most one is set."""

    definition: str  # the class, or a function outside any class; empty if the log does not show it
    member: str = ""  # the method or attribute of that class
    module: str = ""  # what the code reaches the definition through, as it spells it: `np.random`
    is_attribute: bool = False  # the member itself is missing
    keyword: str = ""  # an argument that is passed by name
    positional: int = 0  # how many are passed by position
    omitted: str = ""  # one that is not passed

    @property
    def title(self) -> str:
        """The attribute or the function, as people write it."""
        if self.definition and self.member in CONSTRUCTORS:
            return self.definition
        return ".".join(filter(None, [self.definition, self.member]))

    @property
    def words(self) -> str:
        """What the code does, as the rest of a sentence."""
        if self.is_attribute:
            return f"uses {self.title}"
        if self.keyword:
            return f"passes {self.keyword}= to {self.title}()"
        if self.positional:
            return f"passes arguments to {self.title}() by position"
        if self.omitted:
            return f"calls {self.title}() without {self.omitted}"
        return f"passes an argument to {self.title}() twice"


@dataclass(frozen=True)
class MemberError:
    """One AttributeError or TypeError."""

    use: MemberUse
    start: int
    end: int
    frames: list[Frame]
    is_of_instance: bool  # an object lacks the attribute, and not its class


def find_member_errors(log: Log) -> list[MemberError]:
    """The errors in the log's order, each once."""
    windows = log.windows(_CUES)
    matches = sorted((found for pattern in _PATTERNS for found in log.matches(pattern, windows)), key=re.Match.start)
    first: dict[MemberUse, MemberError] = {}
    for error in _read(matches[-_MOST:], log):
        first.setdefault(error.use, error)
    return list(first.values())


def _read(matches: list[re.Match[str]], log: Log) -> Iterator[MemberError]:
    for found in matches:
        groups = found.groupdict(default="")
        frames = [frame for frame in frames_before(log.text, found.start()) if not frame.only_forwards]
        statement = statement_before(log.text, found.start(), frames)
        use = _of_attribute(groups, statement) if "attribute" in groups else _of_call(groups, statement)
        if use:
            yield MemberError(use, found.start(), found.end(), frames, is_of_instance="' object has" in found[0])


def _of_attribute(groups: dict[str, str], statement: str) -> MemberUse | None:
    """Where the statement spells the class out, as in `lib.Kind.A`, that gives the module too."""
    owner, name = groups.get("owner", ""), groups["attribute"]
    spelt = re.search(rf"(?<![\w.)\]])((?:{_NAME}\.)*)({owner or _CLASS})\.{name}\b", statement)
    if spelt:
        owner = spelt[2]
    if not owner or _PLAIN_VALUES.fullmatch(owner):
        return None
    return MemberUse(definition=owner, member=name, module=spelt[1].rstrip(".") if spelt else "", is_attribute=True)


def _of_call(groups: dict[str, str], statement: str) -> MemberUse:
    """Before Python 3.10 the error names no class, so a constructor's is read from the statement."""
    owner, function, keyword = groups["owner"], groups["function"], groups.get("keyword", "")
    if function == "init":  # as Markdown leaves __init__
        function = "__init__"
    callees = [name.removesuffix(f".{function}") if function in CONSTRUCTORS else name for name in _callees(statement)]
    if not owner and function in CONSTRUCTORS:
        classes = (name.rpartition(".")[2] for name in callees)
        owner = next((name for name in classes if name[0].isupper()), "")
    is_method = bool(owner) or function in CONSTRUCTORS
    definition = owner if is_method else function
    return MemberUse(
        definition=definition,
        member=function if is_method else "",
        module=next((name.rpartition(".")[0] for name in callees if name.endswith(f".{definition}")), ""),
        keyword=keyword,
        positional=int(groups.get("positional") or 0),
        omitted=groups.get("omitted", ""),
    )


def _callees(statement: str) -> list[str]:
    """The dotted names that a statement calls, from the left."""
    return _CALL.findall(statement)
