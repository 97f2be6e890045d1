"""The user's command fails. Its error may name no package, so this lists the moves to try, the likeliest first."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from envsolve.explain import PrefixContents, bounds_that_mend
from envsolve.model import Reason, because
from envsolve.sources.series import series_of
from envsolve.workflows.explain import IndexReleases
from envsolve.workflows.repair.faults import Effort, FailedStep, MoveOption, Option, Way
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.selection import CONDA, Member, ReleaseSelection

MOST_PASSED = 4  # packages of the traceback that are looked into, from the innermost
MOST_CALLED = 6  # packages that the user's own code imports
# Each move costs runs of the command, so the weaker leads wait until the stronger ones have been followed.
_DOUBT_OF_A_DATE = 1.0
_DOUBT_OF_A_GUESS = 1.6
_DOUBT_OF_NO_PASS = 2.0
_EACH_STEP = 0.2  # away from the failing code
_EACH_PLACE = 0.02  # in a list
_SAME_MAJOR = 0.1


@dataclass(frozen=True, kw_only=True)
class FailedCommand(FailedStep):
    """Any package may be at fault, so it is known to fail only in the selections in which it was run."""

    seen_in: ReleaseSelection
    contents: PrefixContents  # of the environment that held that selection
    passed: Mapping[str, Sequence[str]]  # the traceback's packages from the innermost, with what their files import
    called: Sequence[str]  # the packages that the user's own code imports
    lacking: str  # a well-known package whose module it did not find, and that is not installed
    is_the_machines: bool  # it lacks a GPU, a network or a system library, which no package would mend
    id = "command"

    @property
    def identity(self) -> Hashable:
        return self.id

    @property
    def reason(self) -> Reason:
        step, error = self.failure.step.command, self.failure.error
        if self.is_the_machines:
            return because("repair-machine-lacks", step=step, error=error)
        if self.passed:
            return because("repair-import-fails", step=step, user=self.parties[0], error=error)
        return because("repair-command-fails", step=step, error=error)

    @property
    def parties(self) -> tuple[str, ...]:
        return tuple(self.passed)

    def persists(self, selection: ReleaseSelection, judge: Judge) -> bool:
        if self.lacking and selection.find(self.lacking) is None:
            return all(selection.find(name) == self.seen_in.find(name) for name in self.passed)
        return any(self._is_as_bad(selection, failed) for failed in (self.seen_in, *self.failed_in))

    def _is_as_bad(self, selection: ReleaseSelection, failed: ReleaseSelection) -> bool:
        """Whether it differs from a selection that failed only by releases that are known not to help."""
        return all(now and self.failed_with(now, then) for then, now in failed.differences(selection))

    def doubt_after(self, member: Member, judge: Judge) -> float:
        """A release with which the command passes comes before one that was only guessed, or gave another error.

        That error may be the next fault. More often the release is too far off, and stops the command sooner.
        """
        if member not in self.unproved:
            return 0
        return _DOUBT_OF_NO_PASS + 2 * self.unproved[member]

    def seems_to_fail_with(self, member: Member, move: MoveOption, judge: Judge) -> bool:
        if move.within is not None:
            return False
        return not move.reaches(judge.catalog.released(member))

    def options(self, selection: ReleaseSelection, judge: Judge) -> Iterator[Option]:
        if self.is_the_machines:
            return
        yield from self._explained(judge)
        if not self.lacking:
            yield from self._back_to_a_date(judge)
        for rank, name in enumerate(self.parties[:1] if self.lacking else self._involved):
            yield from (MoveOption(name, way, Effort.RUN, _DOUBT_OF_A_GUESS + rank * _EACH_PLACE) for way in Way)

    @property
    def _involved(self) -> list[str]:
        """Some programs print no traceback, or leave their own frames out. So what was called counts too."""
        return list(dict.fromkeys([*self.parties[:MOST_PASSED], *self.called[:MOST_CALLED]]))

    def _explained(self, judge: Judge) -> Iterator[MoveOption]:
        """The releases that explain would ask for."""
        releases = IndexReleases(lambda: judge.catalog.names, lambda _: None)
        for name, bound in bounds_that_mend(self.failure.log, judge.db, self.contents, releases).items():
            yield from (MoveOption(name, way, Effort.RUN, within=bound) for way in Way)

    def _back_to_a_date(self, judge: Judge) -> Iterator[MoveOption]:
        """What an involved package works with, and has moved on since that came out, goes back to then."""
        listed = set()
        for name, day, doubt in self._neighbours(judge):
            now = self.seen_in.find(name)
            if now and name not in listed and (then := self._release_of(day, now, judge)):
                listed.add(name)
                for_its_major = _SAME_MAJOR if then.release.major == now.release.major else 0
                yield MoveOption(name, Way.OLDER, Effort.RUN, doubt + for_its_major, until=day)

    def _neighbours(self, judge: Judge) -> Iterator[tuple[str, datetime, float]]:
        """What each involved package works with, with that package's date and the doubt of the lead."""
        providers = judge.providers(self.seen_in)
        for place, package in enumerate(self._involved):
            user = self.seen_in.find(package)
            day = judge.catalog.released(user) if user else None
            if user is None or day is None:
                continue
            # The packages that it called, those that its failing files import, and then all that it needs.
            inner = self.parties[:place] if package in self.passed else ()
            declared = [member.name for member in providers.get(user, ())]
            for steps, names in enumerate([inner, self.passed.get(package, ()), declared]):
                doubt = _DOUBT_OF_A_DATE + steps * _EACH_STEP + place * _EACH_PLACE
                yield from ((name, day, doubt) for name in names)

    def _release_of(self, day: datetime, member: Member, judge: Judge) -> Member | None:
        """The release of a package that was current on a day; None unless it is of an older series than `member`."""
        if member.name.startswith(CONDA):
            return None
        offers = judge.catalog.offers(member.name, self.seen_in, judge.root(self.seen_in))
        out = [offer for offer in offers if offer.file and offer.file.uploaded and offer.file.uploaded <= day]
        then = out[-1] if out else next(iter(offers), None)  # this Python may have no wheel of that time
        return then if then and series_of(then.release) < series_of(member.release) else None
