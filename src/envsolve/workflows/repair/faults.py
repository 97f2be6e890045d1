"""The kinds of fault. Each knows whether a selection still has it, and which changes might clear it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.model import Reason, because
from envsolve.model.finding import Finding, KeepOne, Reinstall, Require, Uninstall
from envsolve.model.versions import parse
from envsolve.verify.imports import StepFailure
from envsolve.workflows.repair.selection import Member, ReleaseSelection

if TYPE_CHECKING:
    from envsolve.workflows.repair.judge import Judge

_LAST_RESORT = 20  # a doubt above the cost of all that a package may bring with it


class Way(Enum):
    OLDER = -1
    NEWER = 1

    @property
    def opposite(self) -> Way:
        return Way(-self.value)


class Effort(Enum):
    """What it takes to tell whether one release clears a fault."""

    NONE = 0  # its version says so
    READING = 1  # a few requests to the index
    TRIAL = 2  # it must be installed in a copy of the environment
    RUN = 3  # and the user's command must be run there


@dataclass(frozen=True)
class MoveOption:
    """Take the nearest release of a package, in one direction, that clears the fault. An absent package is added."""

    name: str
    way: Way
    effort: Effort = Effort.NONE
    doubt: float = 0  # how much later than its cost suggests this is worth looking into
    until: datetime | None = None  # a release of this time is likely to do, so trials start there
    instead_of: tuple[str, ...] = ()  # the key of a package that this one takes the place of
    within: SpecifierSet | None = None  # the releases that are known to be the ones to try

    def reaches(self, released: datetime | None) -> bool:
        """Whether a release of this date is as far as `until`, or further."""
        if self.until is None or released is None:
            return False
        return (released > self.until) == (self.way is Way.NEWER)


@dataclass(frozen=True)
class ResetOption:
    """Remove some packages, and install others again at the versions that they have."""

    remove: tuple[str, ...] = ()
    again: tuple[str, ...] = ()


Option = MoveOption | ResetOption


class Fault(ABC):
    """Something that is wrong with an environment."""

    id: str  # for JSON: requirement, import, or the id of a finding

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """Equal for the same fault in two selections, though the versions in its words differ."""

    @property
    @abstractmethod
    def reason(self) -> Reason:
        """What is wrong, for people."""

    @property
    @abstractmethod
    def parties(self) -> tuple[str, ...]:
        """The names of the packages that it lies between."""

    @abstractmethod
    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        """Whether a selection has this fault, as far as can be told without running it."""

    @abstractmethod
    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        """The changes that might clear it."""

    def doubt_after(self, member: Member, judge: Judge) -> float:
        """How much later than its cost suggests a selection is worth going on from, that has this release for it."""
        return 0


@dataclass(frozen=True)
class UnmetNeed(Fault):
    """A package declares a requirement that the selection does not meet."""

    user: Member
    need: Requirement
    provider: Member | None
    id = "requirement"

    @property
    def way(self) -> Way | None:
        """Where the provider must go; None if it is absent, or at a version that is excluded by itself."""
        version = parse(self.provider.version) if self.provider else None
        for clause in self.need.specifier:
            edge = parse(clause.version.removesuffix(".*"))
            if version and edge and clause.operator != "!=" and not clause.contains(version, prereleases=True):
                is_too_old = version < edge or clause.operator == ">"
                return Way.NEWER if is_too_old and clause.operator != "<" else Way.OLDER
        return None

    @property
    def identity(self) -> Hashable:
        return self.id, self.user.key, self.need.name, self.way

    @property
    def reason(self) -> Reason:
        other = self.provider.name if self.provider else self.need.name
        facts = {"version": self.user.version, "other": other.removeprefix("conda::"), "bound": self.need.specifier}
        return because(
            "unmet-requirement", self.user.name, **facts, has=self.provider.version if self.provider else "none"
        )

    @property
    def parties(self) -> tuple[str, ...]:
        return self.provider.name if self.provider else self.need.name, self.user.name

    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        user = selection.find(self.user.name)
        unmet = judge.unmet_needs(user, selection) if user else []
        return any((fault.parties[0], fault.way) == (self.parties[0], self.way) for fault in unmet)

    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        """The two move towards each other. Far enough the other way, a release has no bounds and does not work."""
        provider, user = self.parties
        for way in [self.way] if self.way else Way:
            yield MoveOption(provider, way)
        is_settled = not self.user.is_installed and user in judge.db.frameworks
        if self.way and not is_settled:
            yield MoveOption(user, self.way.opposite, Effort.READING)
        elif not self.user.is_installed and not is_settled:
            # A package that is being added would go back years, to when it needed nothing. That is the last resort.
            is_added = judge.installed.find(user) is None
            yield MoveOption(user, Way.OLDER, Effort.READING, doubt=_LAST_RESORT if is_added else 0.5)


@dataclass(frozen=True)
class Audited(Fault):
    """A finding of audit: a build that does not fit the machine or its neighbours, or a broken rule."""

    finding: Finding

    @property
    def id(self) -> str:  # type: ignore[override]
        return self.finding.id

    @property
    def identity(self) -> Hashable:
        return self.finding.id, self.finding.subject

    @property
    def reason(self) -> Reason:
        return self.finding.reason

    @property
    def parties(self) -> tuple[str, ...]:
        remedy = self.finding.remedy
        if isinstance(remedy, KeepOne | Reinstall):
            return remedy.keys
        if isinstance(remedy, Require) and remedy.name != self.finding.subject:
            return remedy.name, self.finding.subject
        return (self.finding.subject,)

    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        return any(fault.identity == self.identity for fault in judge.audited(selection))

    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        remedy, db = self.finding.remedy, judge.db
        if isinstance(remedy, Uninstall):
            yield ResetOption(remove=(remedy.key,))
        elif isinstance(remedy, KeepOne):
            yield from _keeping_one(remedy.keys)
        else:
            rule = db.rules.get(self.finding.id)
            names = [*self.parties, *(condition.name for condition in rule.when)] if rule else [*self.parties]
            if db.info(self.finding.subject).companion:
                names.append(db.root)
            for member in selection.in_effect:
                if db.name_of(member.package) in names or member.name in names:
                    yield from (MoveOption(member.name, way) for way in Way)
            yield from self._twins(selection, judge)

    def _twins(self, selection: ReleaseSelection, judge: Judge) -> Iterator[MoveOption]:
        """A project that is named for one CUDA, as cupy-cuda11x is, may give way to its twin for another."""
        member = selection.find(self.finding.subject)
        if member and judge.db.info(member.name).cuda_major:
            for name in sorted(judge.projects_like(member) - {member.name}):
                if judge.db.info(name).cuda_major:
                    yield MoveOption(name, Way.OLDER, instead_of=(member.key,))


@dataclass(frozen=True)
class DamagedFiles(Audited):
    """Files that are lost, or that one package wrote over another's. It lasts until a party is installed again."""

    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        members = [selection.members.get(key) for key in self.parties]
        return all(member and member.is_installed for member in members)

    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        if len(set(self.parties)) == 1:
            yield ResetOption(again=self.parties[:1])
        else:
            yield from _keeping_one(self.parties)


def _keeping_one(keys: tuple[str, ...]) -> Iterator[ResetOption]:
    for kept in keys:
        yield ResetOption(remove=tuple(key for key in keys if key != kept), again=(kept,))


@dataclass(frozen=True, kw_only=True)
class FailedStep(Fault):
    """An import or a command that was seen to fail. It may take a trial to tell whether a release clears it."""

    failure: StepFailure
    tried: dict[Member, bool] = field(default_factory=dict, compare=False)  # whether it still failed with each
    failed_in: set[ReleaseSelection] = field(default_factory=set, compare=False)  # the trials in which it did
    # The releases that are taken to clear it, though it was not seen to pass: each with the doubt of its move.
    unproved: dict[Member, float] = field(default_factory=dict, compare=False)

    def failed_with(self, member: Member, then: Member | None) -> bool:
        """Whether it failed with a release, or with one on each side of that. `then` is one with which it failed."""
        if member in self.tried or then is None:
            return self.tried.get(member, False)
        failed = [then.release, *(one.release for one, fails in self.tried.items() if fails and one.key == member.key)]
        return min(failed) < member.release < max(failed)

    @abstractmethod
    def seems_to_fail_with(self, member: Member, move: MoveOption, judge: Judge) -> bool:
        """The best guess for a release that cannot be tried."""
