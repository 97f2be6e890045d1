"""Turns an option into a selection: finds the release that a move leads to, and what must change along with it."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from envsolve.model import Runtime
from envsolve.model.versions import admits
from envsolve.solve.loop.probing import first_that
from envsolve.sources.series import series_of
from envsolve.workflows.repair.changes import Costs
from envsolve.workflows.repair.faults import Effort, FailedStep, Fault, MoveOption, Way
from envsolve.workflows.repair.selection import CONDA, Member, ReleaseSelection

MOST_CANDIDATES = 6  # releases of one package that seem to do and then turn out not to be installable
MOST_READ = 12  # releases that are read one by one, where striding has found none
MOST_FURTHER = 2  # releases that are tried beyond one that only changes a command's error

StillFails = Callable[[FailedStep, ReleaseSelection, Member, MoveOption], bool]  # tries it with one member changed
Clears = Callable[[Member], bool]


class Mover:
    """Makes one change to a selection at a time."""

    def __init__(self, costs: Costs, still_fails: StillFails, progress: Callable[[str], None]) -> None:
        self.costs, self.judge, self.catalog = costs, costs.judge, costs.catalog
        self.still_fails, self.progress = still_fails, progress
        self._announced: set[str] = set()

    def reset(
        self, selection: ReleaseSelection, remove: Collection[str], again: Collection[str]
    ) -> ReleaseSelection | None:
        """The selection without some keys, and with others installed again; None if one of those is not on offer."""
        copies = [self._fresh_copy(selection.members[key], selection) for key in again if key in selection.members]
        return None if None in copies else selection.changed(put=filter(None, copies), remove=remove)

    def overwritten_by(self, keys: Collection[str], selection: ReleaseSelection) -> Iterator[str]:
        """The other wheels whose libraries these wrote over. Removing these would leave them the wrong files."""
        packages = {package.key: package for package in self.catalog.prefix.pip_packages}
        for removed in (packages[key] for key in keys if key in packages):
            written = [(file, digest) for file, digest in removed.record.items() if ".so" in file]
            for key in packages.keys() & selection.members.keys() - set(keys):
                if any(packages[key].record.get(file, digest) != digest for file, digest in written):
                    yield key

    def _fresh_copy(self, member: Member, selection: ReleaseSelection) -> Member | None:
        if not member.is_installed:
            return member
        root = self.judge.root(selection)
        for offer in self.catalog.offers(member.key, selection, root):
            if _is_same_release(offer, member):
                return self.catalog.with_file(offer, root)
        if member.is_conda:  # its channel no longer lists it, but its record has its address
            return replace(member, is_installed=False, installed=None)
        return None

    def move(
        self, selection: ReleaseSelection, key: str, move: MoveOption, to_clear: Sequence[Fault]
    ) -> ReleaseSelection | None:
        """The selection with the nearest release of a package that clears these faults; None if there is none."""
        if key not in self._announced:
            self._announced.add(key)
            self.progress(f"Looking at other releases of {key.removeprefix(CONDA)}")

        def clears(member: Member) -> bool:
            if move.effort in (Effort.TRIAL, Effort.RUN) and isinstance(fault := to_clear[-1], FailedStep):
                if member not in fault.tried:
                    fault.tried[member] = self.still_fails(fault, selection, member, move)
            changed = selection.changed(put=[member])
            return not any(fault.persists(changed, self.judge) for fault in reversed(to_clear))

        candidates, root = self._candidates(selection, key, move), self.judge.root(selection)
        for _ in range(MOST_CANDIDATES):
            if (found := self._nearest(candidates, clears, move)) is None:
                return None
            if move.effort is Effort.RUN and isinstance(fault := to_clear[-1], FailedStep):
                found = _passing(found, candidates, clears, fault)
            best = _last_patch(found, candidates, selection.members.get(key), clears)
            if (member := self.catalog.with_file(best, root)) and (moved := self._with_member(selection, member)):
                return moved
            candidates = [other for other in candidates[candidates.index(found) :] if other != best]
        return None

    def back_to_its_users(self, selection: ReleaseSelection, name: str) -> ReleaseSelection | None:
        """Takes a wheel that has gone back further, to the series that was current when its latest user came out.

        None if it has not gone back, or is there already. A framework stays, since its companions would have to follow.
        """
        before, now = self.judge.installed.find(name), selection.find(name)
        if before is None or now is None or now.release >= before.release:
            return None
        if now.is_conda or name in self.judge.db.frameworks:
            return None
        day = self._day_of_latest_user(selection, now)
        then = self._last_patch_of_the_day(selection, name, day) if day else None
        if then is None or series_of(then.release) >= series_of(now.release):
            return None
        member = self.catalog.with_file(then, self.judge.root(selection))
        return selection.changed(put=[member]) if member else None

    def _day_of_latest_user(self, selection: ReleaseSelection, member: Member) -> datetime | None:
        """None if nothing needs the member, or the date of something that does is not known."""
        users = [user for user, providers in self.judge.providers(selection).items() if member in providers]
        days = [self.catalog.released(user) for user in users]
        return None if None in days else max(filter(None, days), default=None)

    def _last_patch_of_the_day(self, selection: ReleaseSelection, name: str, day: datetime) -> Member | None:
        """The last wheel of the series that was current on a day."""
        found, series = None, None
        for offer in self.catalog.offers(name, selection, self.judge.root(selection)):
            if offer.file is None or not offer.file.wheel:
                continue
            if offer.file.uploaded and offer.file.uploaded <= day:
                series = series_of(offer.release)
            if series_of(offer.release) == series:
                found = offer
        return found

    def _candidates(self, selection: ReleaseSelection, key: str, move: MoveOption) -> list[Member]:
        """The releases on one side of the current one, from the nearest. To add a package, all from the newest."""
        root, current = self.judge.root(selection), selection.members.get(key)
        if current is None and move.way is Way.NEWER:
            return []
        offers = self.catalog.offers(key, selection, root)
        if current:
            offers = [offer for offer in offers if self._lies_beyond(offer, current, move.way)]
        if move.within is not None:
            offers = [offer for offer in offers if admits(move.within, offer.release)]
        # A channel has many builds of a release. The newest stands for all that are for the same runtime.
        offers = list({(offer.version, _runtime(offer)): offer for offer in offers}.values())
        offers.sort(key=lambda offer: (offer.release, root is not None and _runtime(offer) == root.runtime))
        if move.effort is not Effort.NONE:
            offers = _last_of_each_series([offer for offer in offers if not offer.package.sdist] or offers)
        offers.reverse()  # so within a release, the build for the framework's runtime comes first
        return offers if move.way is Way.OLDER else sorted(offers, key=lambda offer: offer.release)

    def _lies_beyond(self, offer: Member, current: Member, way: Way) -> bool:
        """Another build of the same release counts too, of a package whose builds differ in what they run on."""
        if offer.release == current.release:
            return bool(self.judge.db.builds(current.name)) and not _is_same_release(offer, current)
        return (offer.release > current.release) == (way is Way.NEWER)

    def _nearest(self, candidates: Sequence[Member], clears: Clears, move: MoveOption) -> Member | None:
        """The first candidate that clears a fault, found with as few costly questions as may be."""
        if move.effort is Effort.NONE or not candidates:
            return next(filter(clears, candidates), None)
        if move.effort is Effort.READING:  # a stride may pass over a short run of releases
            return first_that(candidates, clears) or next(filter(clears, candidates[:MOST_READ]), None)
        if move.effort is Effort.RUN and move.until is None:
            return first_that(candidates, clears)
        last = len(candidates) - 1
        likely = next((place for place, member in enumerate(candidates) if self._is_of_the_time(member, move)), last)
        failed = -1
        # A command has many suspects, so one run has to do for clearing each.
        for place in (likely,) if move.effort is Effort.RUN else (likely, last):
            if clears(candidates[place]):
                return candidates[bisect_left(candidates, True, failed + 1, place, key=clears)]
            failed = place
        return None

    def _is_of_the_time(self, member: Member, move: MoveOption) -> bool:
        return move.until is not None and move.reaches(self.catalog.released(member))

    def _with_member(self, selection: ReleaseSelection, member: Member) -> ReleaseSelection | None:
        """The selection with this release, and what must come or go along with it; None if conda finds no way."""
        if member.is_conda:
            return self.catalog.solved_with(member, selection, self.costs.keep)
        original = self.judge.installed.members.get(member.key)
        changed = selection.changed(put=[original if original and _is_same_release(original, member) else member])
        if member.name not in self.judge.db.frameworks:
            return changed
        # Another CUDA's libraries have other names and the same files, so those that nothing needs now must go.
        unneeded = self._libraries_in_use(selection) - self._libraries_in_use(changed)
        return changed.changed(remove=[key for key in unneeded if not self.costs.why_fixed(key)])

    def _libraries_in_use(self, selection: ReleaseSelection) -> set[str]:
        graph = self.judge.providers(selection)
        needed = {member for providers in graph.values() for member in providers}
        waiting = [
            member
            for member in graph
            if member.name in self.judge.db.frameworks
            or not (member in needed or self.costs.is_gpu_library(member.key))
        ]
        reached = set(waiting)
        while waiting:
            new = set(graph[waiting.pop()]) - reached
            reached |= new
            waiting += new
        return {member.key for member in reached if self.costs.is_gpu_library(member.key)}


def _is_same_release(one: Member, other: Member) -> bool:
    return (one.version, one.build) == (other.version, other.build)


def _runtime(member: Member) -> Runtime | None:
    return Runtime.find(member.build or member.version.partition("+")[2])


def _last_of_each_series(offers: Sequence[Member]) -> list[Member]:
    return list({series_of(offer.release): offer for offer in offers}.values())


def _passing(found: Member, candidates: Sequence[Member], clears: Clears, fault: FailedStep) -> Member:
    """Where the nearest release only changes the error, one a little further may be free of both."""
    if found not in fault.unproved:
        return found
    further = candidates[candidates.index(found) + 1 :][:MOST_FURTHER]
    return next((member for member in further if clears(member) and member not in fault.unproved), found)


def _last_patch(found: Member, candidates: Sequence[Member], current: Member | None, clears: Clears) -> Member:
    """Going up into another series, its last patch is no larger a change than its first, and has fewer bugs."""
    series = series_of(found.release)
    if current is None or series_of(current.release) >= series:
        return found
    patches = [one for one in candidates if one.release > found.release and series_of(one.release) == series]
    return next(filter(clears, reversed(patches)), found)
