"""Finds the packages that were asked for and have landed far behind, where no pin of the user's implies it.

A solver takes the newest release that fits. If the recent ones do not fit, that may be one from many years ago, which
fits only because it declares so little. run.py then searches again with a floor on the package.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.model import IMPLIED, Package, Reason, Spec, because
from envsolve.model.versions import admits, is_exact, parse, without_local
from envsolve.solve.dating import old_releases
from envsolve.solve.loop import crossing, pythons
from envsolve.solve.loop.amendments import Bound, Tentative, WillFail
from envsolve.solve.loop.problem import Problem
from envsolve.solve.search.history import Found, History
from envsolve.sources.files import File
from envsolve.sources.series import series_of
from envsolve.stacks.asked import is_users

Dates = Mapping[Version, datetime]  # when each release came out
MAJORS_BEHIND = 2  # this many major versions make a slide of a shorter time
FIRST_YEAR = 1000  # a major version above this is a year
USELESS = 3  # times the policy's slide_days


@dataclass(frozen=True, kw_only=True)
class Slide:
    """A package that is locked at `version`, though `recent` was out in the stack's time."""

    name: str
    version: Version
    released: datetime
    recent: Version
    recent_released: datetime
    floor: Version  # the first release that would be a real step forward
    required_by: Reason | None = None  # another locked package's requirement that holds it, if one does

    @property
    def lag(self) -> timedelta:
        return self.recent_released - self.released

    @property
    def spec(self) -> Spec:
        """What to add to the request to keep the package from sliding."""
        return Spec(name=self.name, specifier=SpecifierSet(f">={self.floor}"), constraint=True, origin=IMPLIED)

    def reason(self, why: Reason) -> Reason:
        return because(
            "slid",
            self.name,
            version=self.version,
            year=self.released.year,
            recent=self.recent,
            recent_year=self.recent_released.year,
            why=why,
        )


def find(found: Found) -> list[Slide]:
    """The slides of a solution, the longest first."""
    problem = found.problem
    locked = {problem.db.name_of(package): package for package in found.solution.packages if package.importable}
    free = (name for name in problem.request.wanted if name in locked and _is_free(problem, name, locked[name]))
    slides = filter(None, (_slide(found, name, locked[name]) for name in free))
    return sorted(slides, key=lambda slide: slide.lag, reverse=True)


def _is_free(problem: Problem, name: str, package: Package) -> bool:
    """Whether envsolve chose the version now: it is not the stack's, not pinned, and not kept from a lock."""
    if name in (problem.stack.framework, *problem.context.projects) or problem.db.info(name).companion:
        return False
    if any(spec.name == name and (spec.url or is_exact(spec.specifier)) for spec in problem.specs):
        return False
    if _is_moved_to_import(problem, name):
        return False
    kept = problem.keep.packages.get(name)
    return not (kept and kept.version == package.version) and problem.kept(name) != package.version


def _is_moved_to_import(problem: Problem, name: str) -> bool:
    """Whether a review has bounded a package because its later releases would not import."""
    changes = (change for tentative in problem.made(Tentative) for change in tentative.changes)
    return any(isinstance(change, Bound) and change in problem.about(name) for change in changes)


def _slide(found: Found, name: str, package: Package) -> Slide | None:
    problem, version = found.problem, parse(package.version)
    # Beside an old framework or an old pin, the releases of their time are the right ones.
    until = min(filter(None, (problem.today, problem.cutoffs.get(name), problem.superseded)))
    if version is None or not _may_be_behind(found, name, package, until):
        return None
    dates = _dates(problem, name, package)
    asked = without_local(problem.request.bound(name))
    later = {v: date for v, date in dates.items() if v > version and date <= until and admits(asked, v)}
    if version not in dates or not later:
        return None
    released, recent = dates[version], max(later)
    if not _is_far(problem, version, recent, later[recent] - released):
        return None
    year = timedelta(problem.db.policy.slide_days)
    floor = min(v for v, date in later.items() if date > released + year or date >= later[recent] - year / 4)
    holder = next(_holders(found, name, recent), None)
    if holder and _is_held_by_a_pin(found, holder.subject):
        return None
    return Slide(
        name=name,
        version=version,
        released=released,
        recent=recent,
        recent_released=later[recent],
        floor=floor,
        required_by=holder,
    )


def _may_be_behind(found: Found, name: str, package: Package, until: datetime) -> bool:
    """A quick look that spares reading the whole page of most packages."""
    problem, wheel = found.problem, found.solution.wheels.get(name)
    old = timedelta(problem.db.policy.old_days)
    if wheel and (wheel.file.uploaded is None or until - wheel.file.uploaded <= old):
        return False
    version = Version(package.version)
    if any(
        _is_later_series(f.version, version) for f in problem.context.index.offered_after(name, problem.target, version)
    ):
        return True
    others = (parse(record.package.version) for record in crossing.listed(problem, package.name)) if not wheel else ()
    return any(other and _is_later_series(other, version) for other in others)


def _is_later_series(one: Version, other: Version) -> bool:
    return series_of(one) > series_of(other)


def _is_far(problem: Problem, version: Version, recent: Version, lag: timedelta) -> bool:
    policy = problem.db.policy
    if version.major + MAJORS_BEHIND <= recent.major < FIRST_YEAR:
        return lag.days > policy.old_days
    return lag.days > policy.slide_days and _is_later_series(recent, version)


def _dates(problem: Problem, name: str, package: Package) -> Dates:
    """The locked release and those that some stack of the request could have, by PyPI's dates where it has them."""
    version = Version(package.version)
    listed = problem.context.index.files(name) or []
    if any(file.version == version for file in listed):
        targets = [problem.target, *pythons.others(problem).values()]

        def could_serve(file: File) -> bool:
            if file.version < version or file.yanked or file.version.is_prerelease:
                return False
            return any(target.takes(file) if file.wheel else file.supports(target.python) for target in targets)

        pairs = [(file.version, file.uploaded) for file in listed if file.version == version or could_serve(file)]
    else:
        records = crossing.listed(problem, package.name) if package.manager == "conda" else []
        pairs = [(own, record.built) for record in records if (own := parse(record.package.version))]
    dated = [(own, date) for own, date in pairs if date]
    return dict(sorted(dated, key=lambda pair: pair[1], reverse=True))  # the earliest date of each stays


def _holders(found: Found, name: str, recent: Version) -> Iterator[Reason]:
    for user, need in found.solution.users.get(name, ()):
        if not admits(need.specifier, recent):
            version = found.solution.wheels[user].file.version
            yield because("release-needs", user, version=version, other=name, bound=need.specifier)


def _is_held_by_a_pin(found: Found, holder: str) -> bool:
    """Whether the user has pinned a package, or one that brings it in, or has given its code."""
    names = {holder, *found.solution.above(holder)}
    return any(spec.name in names and (spec.code or _is_capped(spec)) for spec in found.problem.specs)


def _is_capped(spec: Spec) -> bool:
    return is_users(spec) and bool(spec.url or not admits(spec.specifier, Version("99999")))


def spares_a_pin(slide: Slide, before: Found, after: Found) -> bool:
    """Whether a slide of under two years is the price of keeping the neighbours of a user's old pin in its time."""
    is_short = slide.lag.days <= 2 * before.problem.db.policy.slide_days
    return is_short and old_releases.moves_the_date_of_a_pin(before.problem, after.problem)


def is_better(slide: Slide, before: Found, after: Found) -> bool:
    """Whether a solution with a slide's floor has gained more than it has lost on the other packages."""
    if len(after.problem.made(WillFail)) > len(before.problem.made(WillFail)):
        return False
    lost = _total_lag(after) - (_total_lag(before) - slide.lag)
    if before.problem.released and after.problem.released:
        lost += max(before.problem.released - after.problem.released, timedelta()) / 2  # an older framework costs less
    return lost < slide.lag


def _total_lag(found: Found) -> timedelta:
    return sum((slide.lag for slide in find(found)), timedelta())


def cost(slide: Slide, before: Found, after: Found) -> Reason:
    """Why a solution with a slide's floor was not taken."""
    if will_fail := [made for made in after.problem.made(WillFail) if made not in before.problem.trace]:
        fault = will_fail[0].reason
        return because("later-fails", slide.name, why=fault.facts.get("why"))
    old, new = before.solution.versions, after.solution.versions
    back = [f"{name} {new[name]}" for name in before.problem.request.wanted if _goes_back(old.get(name), new.get(name))]
    return because("later-costs", slide.name, versions=back)


def _goes_back(old: Version | None, new: Version | None) -> bool:
    return bool(old and new and new < old)


def is_implied(slide: Slide, found: Found, failed: History) -> bool:
    """Whether the floor failed over a pin that is about as old as the release, so that the two belong together."""
    year = timedelta(found.problem.db.policy.slide_days)
    for spec in found.problem.specs:
        wheel = found.solution.wheels.get(spec.name)
        if spec.name != slide.name and spec.name in failed.blamed and _is_capped(spec) and wheel:
            if wheel.file.uploaded and wheel.file.uploaded <= slide.released + year:
                return True
    return False


def is_useless(slide: Slide, found: Found) -> bool:
    """Whether a release is so far behind, and so much older than the Python beside it, that a refusal is better."""
    policy = found.problem.db.policy
    python = policy.python_releases.get(str(found.problem.stack.python))
    if python is None or slide.required_by or slide.lag.days <= USELESS * policy.slide_days:
        return False
    return (python - slide.released.date()).days > policy.slide_days
