"""Keeps a compiled module from a release whose C API came after it.

matplotlib 3.6.1 declares numpy>=1.19, but was compiled for numpy 1, and fails on import beside numpy 2.
"""

from collections.abc import Iterator

from envsolve.database.c_apis import CApiBreak
from envsolve.model import Amendment, because
from envsolve.solve.loop.amendments import WillFail
from envsolve.solve.loop.problem import Problem
from envsolve.solve.loop.solution import Solution
from envsolve.solve.reviews.names import moves
from envsolve.solve.reviews.names.history import Turn
from envsolve.sources.files import File


def outdated(problem: Problem, solution: Solution) -> Iterator[Amendment]:
    """For each wheel that was compiled for an earlier C API: the move that mends it, or else a warning."""
    for change in problem.db.c_api_breaks:
        for file in _at_risk(solution, change):
            if not (module := problem.inspector.built_before(file, change)):
                continue
            turn = Turn(change.package, change.version, is_backwards=True)
            why = because("compiled-before", change.package, place=module, version=change.version)
            ways = [f"{change.package}{turn.bound}", f"a later {file.project}"]
            warning = WillFail(file.project, because("name-stays-missing", file.project, why=why, ways=ways))
            yield moves.untried(problem, solution, turn, why) or warning


def _at_risk(solution: Solution, change: CApiBreak) -> list[File]:
    """The binary wheels that require the package, and are old enough to have been built before the change."""
    locked = solution.versions.get(change.package)
    if locked is None or locked < change.version:
        return []
    users = dict.fromkeys(user for user, _ in solution.users.get(change.package, ()) if user in solution.wheels)
    files = (solution.wheels[user].file for user in users)
    return [file for file in files if file.native and file.uploaded and file.uploaded.date() <= change.until]
