"""Finds the old releases that a solver limited to wheels falls back to."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.model import Amendment, because
from envsolve.model.versions import admits, both, is_exact, overlap
from envsolve.solve.loop import missing_wheels, probing, sdists
from envsolve.solve.loop.amendments import Tentative
from envsolve.solve.loop.failures import Failure, NeedsBuild, PreferStack, UnfittedCompanions
from envsolve.solve.loop.premises import LacksBinary
from envsolve.solve.loop.problem import Problem
from envsolve.solve.loop.solution import Solution
from envsolve.sources.files import File
from envsolve.sources.http import in_parallel
from envsolve.sources.metadata import read_metadata
from envsolve.sources.series import series_of

DEPTH = 3  # how many levels of dependencies are searched for a missing wheel
MOST_SERIES = 4  # and how many of a package's recent series
TOO_OLD = 2  # times the policy's slide_days: a wheel that is further behind is not locked for want of a newer one


def for_want_of_a_wheel(problem: Problem, solution: Solution) -> list[Amendment]:
    """Gets a recent release of a package that uv took far back because only old releases have wheels.

    If no recent release has a binary, the old wheel stays, unless it is so old that a refusal is better.
    """
    gap = timedelta(problem.db.policy.slide_days)
    old = [name for name in solution.wheels if _is_suspect(problem, solution, name, gap)]
    for name, file in zip(old, in_parallel(lambda n: _newest(problem, n, solution.asked_of(n)), old), strict=True):
        locked = solution.wheels[name].file
        if not (file and file.uploaded and locked.uploaded) or file.version <= locked.version:
            continue
        if (lag := file.uploaded - locked.uploaded) <= gap:
            continue
        found = problem.unmade(_way_forward(problem, solution, name, file))
        if lag <= TOO_OLD * gap:
            found = problem.unmade(_if_possible(name, found))
        if found:
            return found
    return []


def _if_possible(name: str, amendments: list[Amendment]) -> list[Amendment]:
    """The same amendments, made so that they cannot fail the stack."""
    if not amendments or any(isinstance(made, PreferStack | UnfittedCompanions | Tentative) for made in amendments):
        return amendments
    if any(isinstance(made, Failure) for made in amendments):
        return []
    return [Tentative(name, amendments[0].reason, tuple(amendments))]


def for_want_of_a_stack(problem: Problem, solution: Solution) -> list[Amendment]:
    """Tries an older framework or Python where that would allow the newest release of a package that was asked for.

    A stack that is kept from a lock stays.
    """
    if problem.keep.root == problem.stack.root.key:
        return []
    for name in problem.request.wanted:
        wheel = solution.wheels.get(name)
        if wheel is None or name in (*problem.held, *problem.files) or problem.kept(name) == str(wheel.file.version):
            continue
        later = problem.context.index.offered_after(name, problem.target, wheel.file.version)
        files = sdists.admitted(problem, name, later, solution.asked_of(name))
        newest = problem.target.best(f for f in _in_time(problem, name, files) if not f.version.is_prerelease)
        if newest and (preference := _capped(problem, newest) or _older_python(problem, solution, newest)):
            return [preference]
    return []


def _capped(problem: Problem, newest: File) -> PreferStack | None:
    """Prefers an older framework if a package's newest release says that this one is too new.

    The older release that uv took does not work any better with it: it merely declares no ceiling.
    """
    preference = _older_root(problem, newest.project, newest)
    if preference is None or overlap(preference.framework, SpecifierSet(f">{problem.stack.root.version}")):
        return None
    return preference


def _older_python(problem: Problem, solution: Solution, newest: File) -> PreferStack | None:
    """Prefers another Python if the newest release needs a wheel that this one lacks, and is months ahead."""
    locked, python = solution.wheels[newest.project].file, problem.stack.python
    if problem.keep.python == python or not (newest.uploaded and locked.uploaded):
        return None
    if (newest.uploaded - locked.uploaded).days <= problem.db.policy.grace_days:
        return None
    blocker = _blocker(problem, solution, newest, 1)
    return missing_wheels.another_python(problem, *blocker) if blocker else None


def _is_suspect(problem: Problem, solution: Solution, name: str, gap: timedelta) -> bool:
    """True if a wheel is more than `gap` old, and no pin or earlier lock explains that."""
    file = solution.wheels[name].file
    if not file.uploaded or name in (*problem.held, *problem.files) or problem.kept(name) == str(file.version):
        return False
    if problem.cutoffs.get(name, problem.today) - file.uploaded <= gap:
        return False
    return not is_exact(solution.asked_of(name) & problem.limit(name))


def _newest(problem: Problem, name: str, bound: SpecifierSet) -> File | None:
    """A usable wheel of the newest release that this target should get, or else its sdist.

    A release whose wheels have left this Python or glibc behind is not one that the target should get.
    """
    files = _in_time(problem, name, sdists.offered(problem, name, bound))
    if (wheel := problem.target.best(files)) and wheel.version == max(file.version for file in files):
        return wheel
    files = _in_time(problem, name, sdists.releases(problem, name, bound))
    for version in sorted({file.version for file in files}, reverse=True):
        release = [file for file in files if file.version == version]
        if found := problem.target.best(release) or _sdist_for_newer_python(problem, release):
            return found
    return None


def _sdist_for_newer_python(problem: Problem, release: list[File]) -> File | None:
    """A release's sdist, if all the wheels that it has for a particular Python are for older ones."""
    for tag in (tag for file in release for tag in file.tags):
        minor = tag.interpreter.removeprefix("cp3")
        if minor.isdigit() and int(minor) >= problem.stack.python.minor:
            return None
    return next((file for file in release if not file.wheel), None)


def _in_time(problem: Problem, name: str, files: list[File]) -> list[File]:
    cutoff = problem.cutoffs.get(name)
    return [file for file in files if not (cutoff and file.uploaded) or file.uploaded <= cutoff]


def _way_forward(problem: Problem, solution: Solution, name: str, newest: File) -> list[Amendment]:
    """What lets uv take the newest release, or else another recent one. It is a Failure only if none can be had."""
    if newest.wheel and name in problem.wheels and (preference := _older_root(problem, name, newest)):
        return [preference]
    failed: list[Amendment] = []
    for lacking, bound in _missing_wheels(problem, solution, name, newest):
        found = missing_wheels.find(problem, lacking, bound)
        if not any(isinstance(made, Failure) for made in found):
            return found
        failed = failed or [_on_every_root(problem, made, bound) for made in found]
    return failed or _sdist_in_between(problem, solution, name)


def _sdist_in_between(problem: Problem, solution: Solution, name: str) -> list[Amendment]:
    """Where the recent wheels do not fit, tries the last release before them that has only an sdist, if it is pure."""
    locked = solution.wheels[name].file
    later = solution.asked_of(name) & SpecifierSet(f">{locked.version}")
    files = _in_time(problem, name, sdists.releases(problem, name, later))
    with_wheels = {file.version for file in files if file.wheel}
    version = max({file.version for file in files if not file.version.is_prerelease} - with_wheels, default=None)
    if version is None or name in problem.request.allow_build:
        return []
    return _if_possible(name, sdists.admit(problem, name, SpecifierSet(f"=={version}")))


def _missing_wheels(
    problem: Problem, solution: Solution, name: str, newest: File
) -> Iterator[tuple[str, SpecifierSet]]:
    """For the newest release and then a few recent ones, the package whose missing wheel keeps it out."""
    later = solution.asked_of(name) & SpecifierSet(f">{solution.wheels[name].file.version}")
    if not newest.wheel:
        yield name, later
    assert newest.uploaded
    since = newest.uploaded - timedelta(problem.db.policy.slide_days)
    by_series: dict[tuple[int, ...], File] = {}
    for wheel in probing.candidates(problem, name):
        if wheel.uploaded and since <= wheel.uploaded and wheel.version <= newest.version and wheel.version in later:
            by_series.setdefault(series_of(wheel.version), wheel)
    for wheel in islice(by_series.values(), MOST_SERIES):
        if blocker := _blocker(problem, solution, wheel, DEPTH):
            yield blocker
        elif wheel.version == newest.version:  # something other than a missing wheel keeps it out
            return


def _on_every_root(problem: Problem, made: Amendment, bound: SpecifierSet) -> Amendment:
    """Marks a need to compile as holding on every stack that has no binary of the package."""
    if not isinstance(made, NeedsBuild):
        return made
    return replace(made, premises=(LacksBinary(missing_wheels.binaries(problem, made.name, bound)),))


def _older_root(problem: Problem, name: str, newest: File) -> PreferStack | None:
    """Prefers an older framework if a package's newest release needs one, and the search has not yet refused that."""
    root = problem.stack.root
    needs = read_metadata(problem.context.index, newest).requirements(problem.markers)
    bound = both(need.specifier for need in needs if need.name == root.package)
    if admits(bound, root.version) or not any(v < root.version and admits(bound, v) for v in problem.other_roots):
        return None
    reason = because("release-needs", name, version=newest.version, other=root.package, bound=bound)
    preference = PreferStack(name, reason, framework=bound)
    return None if problem.has_yielded(preference) else preference


def _blocker(problem: Problem, solution: Solution, wheel: File, depth: int) -> tuple[str, SpecifierSet] | None:
    """The dependency without a wheel that kept uv from taking this one."""
    unmet = list(_unmet_needs(problem, solution, wheel))
    if any(need.name in problem.files or not overlap(need.specifier, problem.limit(need.name)) for need in unmet):
        return None
    for need in unmet:
        files = sdists.releases(problem, need.name, need.specifier)
        best = problem.target.best(files)
        if files and best is None:
            return need.name, need.specifier
        if best and depth and (deeper := _blocker(problem, solution, best, depth - 1)):
            return deeper
    return None


def _unmet_needs(problem: Problem, solution: Solution, wheel: File) -> Iterator[Requirement]:
    """The requirements of a wheel for which uv would have to find another release."""
    outside_uv = {*problem.held, *(problem.db.name_of(record.package) for record in solution.conda)}
    for need in read_metadata(problem.context.index, wheel).requirements(problem.markers):
        locked = solution.wheels.get(need.name)
        if need.name not in outside_uv and not (locked and admits(need.specifier, locked.file.version)):
            yield need
