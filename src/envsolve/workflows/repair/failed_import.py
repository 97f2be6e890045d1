"""An import fails. Where it misses a name, reading a release tells whether that clears it; otherwise a trial does."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from envsolve.model import Reason, because
from envsolve.names import Presence, is_stdlib
from envsolve.workflows.repair.faults import Effort, FailedStep, MoveOption, Option, Way
from envsolve.workflows.repair.functions import uses_in_functions
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.selection import Member, ReleaseSelection

_DOUBT_OF_GOING_BACK = 2.0


@dataclass(frozen=True)
class Absent:
    """The name that an import failed for."""

    name: str  # in full: huggingface_hub.cached_download
    module: str  # the start of it that has to be a module
    provider: str  # the package that ought to have it; empty if that is Python, or nobody knows
    user_module: str  # the module that asks for it; empty if that is not in site-packages
    in_function: bool = False  # it is missed only when a function is called, and not by an import


@dataclass(frozen=True, kw_only=True)
class FailedImport(FailedStep):
    """An import that was seen to fail. It is taken to fail wherever its suspects are as they were then."""

    package: str  # whose import it was
    user: str  # whose code was running
    suspects: Mapping[str, Member | None]  # the likeliest first, each as it was; None for one that was absent
    absent: Absent | None = None
    id = "import"

    @property
    def identity(self) -> Hashable:
        return self.id, self.user, self.absent.name if self.absent else self.failure.error

    @property
    def reason(self) -> Reason:
        user = self.suspects.get(self.user)
        provider = self.suspects.get(self.absent.provider) if self.absent else None
        if self.absent and user and provider:
            facts = {"version": user.version, "missing": self.absent.name, "other": provider.name}
            facts |= {"its": provider.version, "module": self.absent.user_module}
            if self.absent.in_function:
                return because("repair-name-missing-later", self.user, **facts)
            return because("repair-name-missing", self.user, **facts)
        step = self.failure.step.statement
        return because("repair-import-fails", step=step, user=self.user, error=self.failure.error)

    @property
    def parties(self) -> tuple[str, ...]:
        return tuple(self.suspects)

    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        now = ((selection.find(name), then) for name, then in self.suspects.items())
        return all(member == then or (member and self._fails_with(member, judge)) for member, then in now)

    def seems_to_fail_with(self, member: Member, move: MoveOption, judge: Judge) -> bool:
        """It is taken to fail until the move reaches the failing code's date."""
        releases = (member, self.suspects[member.name], self.suspects.get(self.user))
        new, old, other = (judge.catalog.released(release) if release else None for release in releases)
        if new is None or old is None or other is None or old == other:
            return True
        return (new <= other) == (old <= other)

    def _fails_with(self, member: Member, judge: Judge) -> bool:
        """False where only a trial could tell, and none has been made."""
        if member in self.tried:
            return self.tried[member]
        if self.failed_with(member, self.suspects.get(member.name)):
            return True
        return self._is_readable(member.name, judge) and self._reads_as_failing(member, judge)

    def _is_readable(self, name: str, judge: Judge) -> bool:
        """Whether reading a package's code shows the fault in the release that was seen to have it."""
        if self.absent is None or name not in (self.absent.provider, self.user):
            return False
        then = self.suspects[name]
        if then is None:  # a package may supply a module that Python has dropped without having a file of its name
            return not is_stdlib(self.absent.module)
        return self._reads_as_failing(then, judge)

    def _reads_as_failing(self, member: Member, judge: Judge) -> bool:
        assert self.absent
        if (modules := judge.catalog.modules(member)) is None:
            return False
        if member.name == self.absent.provider:
            return modules.has(self.absent.name, self.absent.module) is Presence.NO
        module = self.absent.user_module
        uses = uses_in_functions(modules, module) if self.absent.in_function else modules.uses(module).uses
        return any(f"{use.name}.".startswith(f"{self.absent.name}.") for use in uses)

    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        for rank, name in enumerate(self.suspects):
            effort = Effort.READING if self._is_readable(name, judge) else Effort.TRIAL
            doubt = 0.3 * (rank + 1) if effort is Effort.TRIAL else 0
            own, other = self._dates(name, judge)
            if own is None or other is None or own == other:
                yield from (MoveOption(name, way, effort, doubt) for way in Way)
                continue
            way = Way.OLDER if own > other else Way.NEWER
            yield MoveOption(name, way, effort, doubt, until=other)
            if effort is Effort.READING or rank == 0:
                yield MoveOption(name, way.opposite, effort, doubt + (1 if effort is Effort.TRIAL else 0.3))

    def doubt_after(self, member: Member, judge: Judge) -> float:
        """If the older of the two goes further back, it may lack this one fault, and most often has others."""
        then = self.suspects.get(member.name)
        if then is None or member.release >= then.release:
            return 0
        own, other = self._dates(member.name, judge)
        return _DOUBT_OF_GOING_BACK if own and other and own < other else 0

    def _dates(self, name: str, judge: Judge) -> list[datetime | None]:
        """When a suspect was released, and when the package that it fails with was."""
        other = next((one for one in self.suspects if one != name), "") if name == self.user else self.user
        members = (self.suspects[name], self.suspects.get(other))
        return [judge.catalog.released(member) if member else None for member in members]
