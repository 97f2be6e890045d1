"""What a Python traceback says of the packages that it passes through."""

import re
from dataclasses import dataclass

from envsolve.names import is_stdlib, module_at

_FRAME = re.compile(r"(?:site|dist)-packages[/\\]+((?:[\w.+-]+[/\\]+)*[\w.+-]+\.(?:py|pyx|so|pyd))\b")
_ERROR = re.compile(r"^(?:E\s+)?((?:\w+\.)*\w*(?:Error|Exception|Exit)\b:?.*)$", re.MULTILINE)
_LACKS = re.compile(
    r"cannot import name '?\w+'? from '([\w.]+)'|module '([\w.]+)' has no attribute|No module named '?([\w.]+)"
)
_CHAINED = re.compile(r"The above exception was the direct cause")

_ERROR_TYPE = re.compile(r"(?:\bE )?\b\w*Error: ?$")
_LINE = 200  # characters before an error without a traceback in which its statement is sought
_START = "Traceback (most recent call last)"
_LONGEST = 6000  # characters before an error in which its traceback is sought
_NEAREST = 900  # an error that comes later than this after the last frame is not that traceback's
# A frame as Python, IPython, pytest and rich print it, in a log whose line breaks have become spaces.
_ANY_FRAME = re.compile(
    r"""(?<![^\s"'])(?P<path>[^\s"']{1,400}(?:\.py|/bin/[\w-]+(?=", line))"""
    r"""|<stdin>|<string>|<ipython-input[\w-]*>)"""
    r"""(?:["']?, line \d+,?(?: in (?P<plain>[\w.<>]+))?|(?::\d+[,:]?)? in (?P<rich>[\w.<>]+)|:\d+(?= |$|: _ _))"""
    r"|(?:Cell|Input) In ?\[\d+\]"
)
_PLACE_AFTER = re.compile(r"(?<!\S)(\S{1,400}\.py):\d+: \w*(?:Error|Exception)(?= |$)")
_IN_SITE_PACKAGES = re.compile(
    r".*(?:site|dist)-packages/(?:[^/]+\.egg/)?([A-Za-z_]\w{0,60}(?:/[\w.+-]+)*\.(?:py|so|pyd))", re.ASCII
)
_FORWARDS = re.compile(r"\breturn (?:f|fn|func|function)\((?:self, )?(?:\*args, )?\*\*kw")
_LAUNCHER = re.compile(r".*/(?:bin|Scripts)/([\w-]+?)(?:\.exe/__main__\.py|-script\.py)?", re.ASCII)
_IN_PYTHONS_FOLDER = re.compile(r".*/(?:python[\d.]*t?|[Ll]ib)/(\w+)")


@dataclass(frozen=True)
class Frame:
    """One step of a traceback."""

    path: str  # with forward slashes
    function: str
    source: str  # what the log has between this frame and the next, which starts with its line of code

    @property
    def file(self) -> str:
        """The path from site-packages; empty for a file that lies elsewhere."""
        found = _IN_SITE_PACKAGES.fullmatch(self.path)
        return found[1] if found else ""

    @property
    def module(self) -> str:
        """The dotted name of an installed file; empty for a file that lies elsewhere."""
        return module_at(self.file)

    @property
    def command(self) -> str:
        """The name of the command, if this is the script that an installer wrote for one."""
        found = _LAUNCHER.fullmatch(self.path)
        return found[1] if found else ""

    @property
    def in_standard_library(self) -> bool:
        found = _IN_PYTHONS_FOLDER.match(self.path)
        return not self.file and found is not None and is_stdlib(found[1])

    @property
    def asks_for_its_caller(self) -> bool:
        """Whether it only fetches a name that the frame above it wants."""
        return self.function.rpartition(".")[2] in ("__getattr__", "__getattribute__", "_get_module", "getattr")

    @property
    def only_forwards(self) -> bool:
        """Whether it is a decorator's wrapper, which hands its caller's arguments on."""
        return _FORWARDS.search(self.source) is not None

    @property
    def is_importing(self) -> bool:
        """Whether it runs a module's top level, and not a function."""
        return self.function in ("<module>", "")


def frames_before(text: str, position: int) -> list[Frame]:
    """The traceback that leads to an error at a position, innermost first, without the standard library's frames."""
    above = text[max(0, position - _LONGEST) : position].rpartition(_START)[2]
    matches = list(_ANY_FRAME.finditer(above))
    bounds = [*(found.start() for found in matches), len(above)]
    steps = [
        Frame(
            path=_with_slashes(found["path"] or "<cell>"),
            function=found["plain"] or found["rich"] or "",
            source=above[found.end() : end],
        )
        for found, end in zip(matches, bounds[1:], strict=True)
    ]
    last = steps[-1].source if steps else above
    if innermost := _placed_after(last, text[position : position + _NEAREST]):
        steps.append(innermost)
    elif len(last) > _NEAREST:
        return []
    return [frame for frame in reversed(steps) if not frame.in_standard_library]


def _placed_after(above: str, below: str) -> Frame | None:
    """The innermost frame in pytest's long form, which gives its place after the error and marks its statement."""
    code, _, rest = above.rpartition(" > ")
    statement, mark, _ = rest.partition(" E ")
    place = _PLACE_AFTER.search(below) if code and mark else None
    if place is None:
        return None
    functions = re.findall(r"\bdef (\w+)\(", code)
    return Frame(_with_slashes(place[1]), functions[-1] if functions else "<module>", f" {statement} ")


def _with_slashes(path: str) -> str:
    return re.sub(r"[/\\]+", "/", path)


def statement_before(text: str, position: int, steps: list[Frame]) -> str:
    """The code that raised the error at a position, with whatever the log has between the two."""
    source = steps[0].source if steps else text[max(0, position - _LINE) : position]
    return _ERROR_TYPE.sub("", source).rpartition("-> ")[2]  # IPython marks the line with an arrow, among others


def first_cause(text: str) -> str:
    """Of a chain of exceptions, the one that began it."""
    return _CHAINED.split(text)[0]


def error_line(text: str) -> str:
    """The last line that names an exception, or nothing."""
    return next(iter(_ERROR.findall(text)[-1:]), "").strip()


def frames(text: str) -> list[str]:
    """The files that it names, from site-packages, the innermost first."""
    return list(dict.fromkeys(map(_with_slashes, reversed(_FRAME.findall(text)))))


def lacking_module(line: str) -> str:
    """The module that an error finds missing, or without a name."""
    found = _LACKS.search(line)
    return next(filter(None, found.groups())) if found else ""
