"""Which releases have a name: from the database, from Python's own table, or from the wheels on an index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.database import Database
from envsolve.database.changes import Change
from envsolve.explain.members import MemberUse
from envsolve.names import pythons_with

if TYPE_CHECKING:
    from envsolve.sources.files import File


@dataclass(frozen=True)
class NameHistory:
    """The run of a project's releases that have a name, or that use one."""

    added: Version | None = None  # the first of them; None if that is the project's first release
    removed: Version | None = None  # the release after the last of them; None if the newest is one of them
    exact: bool = True  # false if a release just outside the run could not be judged, and so may belong to it

    @property
    def bound(self) -> SpecifierSet:
        clauses = []
        if self.added:
            clauses.append(f">={self.added}")
        if self.removed:
            clauses.append(f"<{self.removed}")
        return SpecifierSet(",".join(clauses))

    def is_later_than(self, version: Version | None) -> bool:
        """Whether a release outside the run is known to come before it. `version` is None if nothing gives it."""
        return self.removed is None or bool(self.added and version and version < self.added)


@dataclass(frozen=True, kw_only=True)
class UseHistory(NameHistory):
    """The run of a project's releases that allow a use of a class or function."""

    refusing: Sequence[Version]  # those that were read, have it, and would raise the error; at least one


class ReleaseReader:
    """Answers from the releases on an index. This class is the reader that has no index, and so knows nothing."""

    def having(self, project: str, name: str, module: str, others: Sequence[str]) -> NameHistory | None:
        """The releases that have a dotted `name`, and lack none of the `others`. `module` is its start."""
        return None

    def using(self, project: str, module: str, name: str, version: Version | None) -> NameHistory | None:
        """The releases in which importing `module` uses a dotted name. `version` is one that probably does."""
        return None

    def allowing(self, project: str, use: MemberUse, module: str) -> UseHistory | None:
        """The releases that allow a use of a class or function; None unless others have it and refuse the use."""
        return None

    def origin(self, project: str, module: str, name: str, version: Version | None) -> str:
        """What a module imports under a name, at a release or else the newest; empty if it does not."""
        return ""

    def source(self, project: str, module: str, bound: SpecifierSet) -> bytes:
        """A module's code in the newest release within a bound; empty if that has none."""
        return b""

    def published(self, project: str) -> "list[File] | None":
        """A project's wheels and sdists; none if no index has it, and None if that is not known."""
        return None

    def has_file(self, project: str, path: str, version: Version | None) -> bool:
        """Whether a release is found that has a Python file. `version` is the one to try first."""
        return False


def recorded_change(name: str, db: Database, present: str = "") -> tuple[Change, NameHistory] | None:
    """The last `change` row that lists a dotted name or a module above it, and what it says.

    `present` is the start of the name that Python did find, and that has therefore not been removed.
    """
    parts = name.split(".")
    starts = {".".join(parts[:depth]) for depth in range(1, len(parts) + 1)}
    for change in reversed(db.changes):
        if any(len(start) > len(present) for start in starts.intersection(change.removed)):
            return change, NameHistory(removed=change.version)
        if starts.intersection(change.added):
            return change, NameHistory(added=change.version)
    return None


def python_history(name: str) -> NameHistory | None:
    """The Pythons whose standard library has a dotted name; None if all that envsolve knows have it, or none."""
    having, known = pythons_with(name), pythons_with("sys")
    if not having or having == known:
        return None
    later = [python for python in known if python > having[-1]]
    return NameHistory(added=None if having[0] == known[0] else having[0], removed=min(later, default=None))
