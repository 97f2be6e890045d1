"""Plans the repair of an environment that envsolve did not make: search, try the result, learn, and search again."""

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from envsolve.model import Reason, because
from envsolve.workflows.repair.changes import Costs, PlannedChange, change_of
from envsolve.workflows.repair.diagnosis import PrefixDiagnosis
from envsolve.workflows.repair.failed_command import FailedCommand
from envsolve.workflows.repair.failed_import import FailedImport
from envsolve.workflows.repair.faults import DamagedFiles, FailedStep, Fault, UnmetNeed
from envsolve.workflows.repair.installing import Installer
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.moves import Mover
from envsolve.workflows.repair.search import Search
from envsolve.workflows.repair.selection import Member, ReleaseSelection
from envsolve.workflows.repair.trial import Trial

MOST_ROUNDS = 8  # selections that are tried whole
MOST_FALLBACKS = 2  # more after those, from the selections in which the command passed


@dataclass(frozen=True, kw_only=True)
class RepairPlan:
    """What a repair would do, and what it would leave."""

    changes: Sequence[PlannedChange] = ()
    is_tried: bool = False  # every package imported in a copy with these changes
    is_guess: bool = False  # a release was judged by its date, where only a trial can tell
    unmended: Sequence[tuple[Fault, Sequence[Reason]]] = ()  # each with what stands in the way
    notes: Sequence[Reason] = ()
    commands: Sequence[list[str]] = ()  # that would make the same changes; none if there is nothing to do
    anew: Sequence[str] = ()  # the command that makes a new environment, if a fault cannot be mended in this one
    lock: Path | None = None  # the lock that the changes lead back to


@dataclass(kw_only=True)
class _Planner:
    diagnosis: PrefixDiagnosis
    search: Search
    trial: Trial
    progress: Callable[[str], None]
    seen: list[Fault]  # the faults that the judge cannot find by itself; each trial may add some
    tried: dict[ReleaseSelection, bool] = field(default_factory=dict)  # whether nothing more failed in it
    flawless: set[ReleaseSelection] = field(default_factory=set)  # those in which nothing failed at all

    def best(self) -> tuple[ReleaseSelection, list[Fault]]:
        """The selection that clears the most faults, and those that it leaves."""
        if selection := self._mend(()):
            return self._dated(selection), []
        selection, left = self.search.judge.installed, list(self.diagnosis.faults)
        for fault in self.diagnosis.faults if len(left) > 1 else ():
            others = [other for other in left if other is not fault]
            if others and (found := self._mend(others)):
                selection, left = found, others
        if selection in self.flawless:  # what was tolerated has gone along with the rest
            left = [fault for fault in left if not isinstance(fault, FailedStep)]
        return selection, left

    def _dated(self, selection: ReleaseSelection) -> ReleaseSelection:
        """Takes each package that goes back for a removed name on to its users' time, if that does no harm.

        A package that removes names has most often changed calls too, and no import shows those.
        """
        imports = (fault for fault in self.seen if isinstance(fault, FailedImport))
        for name in sorted({fault.absent.provider for fault in imports if fault.absent}):
            dated = self.search.mover.back_to_its_users(selection, name)
            if dated is None or any(self.search.faults(dated, self.seen)):
                continue
            if self.trial.may_try(dated):
                self.progress("Trying the changes in a copy")
                self.tried[dated] = not self.trial.faults(dated)
            if self.tried.get(dated, True):
                selection = dated
        return selection

    def _mend(self, tolerated: Collection[Fault]) -> ReleaseSelection | None:
        identities = {fault.identity for fault in tolerated}
        for _ in range(MOST_ROUNDS):
            selection = self.search.cheapest(self.seen, identities)
            if selection is None or not self.trial.may_try(selection):
                return selection
            if not self._learn_from(selection, identities):
                return selection
        # The rounds have gone on smaller changes that failed. A larger one may have been seen to work on the way.
        for selection in sorted(self.trial.passed_in - self.tried.keys(), key=self.search.costs.of)[:MOST_FALLBACKS]:
            left = {one.identity for one in self.search.faults(selection, self.seen) if not isinstance(one, FailedStep)}
            if left <= identities and not self._learn_from(selection, identities):
                return selection
        return None

    def _learn_from(self, selection: ReleaseSelection, tolerated: Collection[Hashable]) -> bool:
        """Tries a selection. True if an import or the command fails there that is not tolerated."""
        if selection == self.search.judge.installed:
            return False
        self.progress("Trying the changes in a copy")
        found = self.trial.faults(selection)
        if not found:
            self.flawless.add(selection)
        faults = [fault for fault in found if fault.identity not in tolerated]
        self.seen += faults
        self.tried[selection] = not faults
        return bool(faults)

    def mended_by(self, before: Member | None, after: Member | None, selection: ReleaseSelection) -> list[Reason]:
        """The faults that the selection would have without one of its changes, the environment's own first."""
        without = selection.changed(put=[before] if before else [], remove=[after.key] if after else [])
        lasting = {fault.identity for fault in self.search.faults(selection, self.seen)}
        faults = {fault.identity: fault for fault in self.search.faults(without, self.seen)}
        own = {fault.identity: fault for fault in self.diagnosis.faults}
        if after is None:  # what a leftover would lack is no reason to remove it
            faults = {key: fault for key, fault in faults.items() if key in own or not isinstance(fault, UnmetNeed)}
        cleared = sorted((identity for identity in faults if identity not in lasting), key=lambda i: i not in own)
        if reasons := [own.get(identity, faults[identity]).reason for identity in cleared]:
            return reasons
        steps = (fault for fault in self.seen if isinstance(fault, FailedStep))
        if moved_for := [fault for fault in steps if after and fault.tried.get(after) is False]:
            return [moved_for[0].reason]
        member = after or before
        assert member
        involved = [fault for fault in own.values() if {member.name, member.key} & set(fault.parties)]
        if reasons := [fault.reason for fault in involved if fault.identity not in lasting]:
            return reasons
        return [because("repair-goes-along") if after else because("repair-unneeded")]


def plan_repair(
    diagnosis: PrefixDiagnosis,
    judge: Judge,
    installer: Installer,
    keep: Collection[str],
    progress: Callable[[str], None],
    *,
    may_download: bool,
) -> tuple[RepairPlan, ReleaseSelection]:
    """The smallest repair that was found, and the selection that it leads to. `keep` has the keys that must stay."""
    costs = Costs(judge, keep)
    with closing(Trial(costs, installer, diagnosis.command, progress, may_download=may_download)) as trial:
        search = Search(Mover(costs, trial.still_fails, progress))
        seen: list[Fault] = [fault for fault in diagnosis.faults if isinstance(fault, DamagedFiles)]
        # Copies, since each notes its trials, and an earlier plan's were guesses.
        seen += [replace(fault, tried={}, unproved={}) for fault in diagnosis.faults if isinstance(fault, FailedStep)]
        planner = _Planner(diagnosis=diagnosis, search=search, trial=trial, progress=progress, seen=seen)
        selection, left = planner.best()
    changes = [
        change_of(before, after, judge.catalog.size(after) if after else 0, planner.mended_by(before, after, selection))
        for before, after in judge.installed.differences(selection)
    ]
    if trial.has_guessed and not may_download:  # only a run tells whether a release mends the command
        search.dead_ends.pop(FailedCommand.id, None)
    unmended = [(fault, list(search.dead_ends.get(fault.identity, {}).values())) for fault in left]
    plan = RepairPlan(
        changes=changes,
        is_tried=planner.tried.get(selection, False),
        is_guess=trial.has_guessed,
        unmended=unmended,
        notes=[because("repair-host-unreachable", host) for host in sorted(judge.catalog.unreachable)],
    )
    return plan, selection
