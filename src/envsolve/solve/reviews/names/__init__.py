"""Moves a solution until every import finds what it asks for. Nothing is installed, and nothing is run.

Each move yields where the lock would otherwise be refused, and none goes against a pin. A fault that no move mends
becomes a note.
"""

from collections.abc import Iterator
from functools import cached_property

from packaging.requirements import Requirement
from packaging.version import Version

from envsolve.errors import SourceError
from envsolve.model import PYTHON, Amendment, Reason, Spec, because
from envsolve.model.reason import NameMismatch, UndeclaredImport
from envsolve.model.versions import admits, overlap, spell
from envsolve.names import OWN_CODE, MissingName
from envsolve.solve.loop import placement
from envsolve.solve.loop.amendments import Bound, Note, Tentative, WillFail
from envsolve.solve.loop.problem import Problem
from envsolve.solve.loop.solution import Solution
from envsolve.solve.reviews.names import compiled, generated, history, moves, supplying
from envsolve.solve.reviews.names.history import Turn
from envsolve.solve.reviews.names.locked_code import LockedCode
from envsolve.solve.reviews.names.reading import NameFindings, NameSearch
from envsolve.sources.names import NameReader, release_files

MOST_MOVES = 16  # tried on one stack
MOST_FAULTS = 12  # looked into in one round
MOST_NOTES = 4


def found_where_used(problem: Problem, solution: Solution) -> list[Amendment]:
    """One move for the first missing name that has one left to try; or else a note of each name that stays missing."""
    try:
        return _review(problem, solution)
    except SourceError as error:  # the solution itself needs none of the files that are read here
        return [Note("", because("names-unread", error=str(error)))]


def _review(problem: Problem, solution: Solution) -> list[Amendment]:
    context = problem.context
    with NameReader(context.index, context.progress, context.projects, skip_refused=True) as reader:
        code = LockedCode(problem, solution, reader)
        misfits = [*generated.unmet_floors(code), *compiled.outdated(problem, solution)]
        if mends := [one for one in misfits if not isinstance(one, WillFail)]:
            return mends[:1]
        findings = NameSearch(code).findings()
        # The surest uses come first; and of those, the ones that may take another stack, which would undo the rest.
        ordered = sorted(findings.missing, key=lambda one: (one.use.when, not moves.is_in_stack(problem, one.provider)))
        faults = [_Fault(code, findings, missing) for missing in ordered[:MOST_FAULTS]]
        if len(problem.made(Tentative)) < MOST_MOVES:
            if move := next((move for fault in faults for move in fault.moves()), None):
                return [move]
        notes = [note for fault in faults if (note := fault.note())]
        return [*misfits, *notes[:MOST_NOTES], *_unread(code), *_against_newer(code, problem.keep.explained)]


def _unread(code: LockedCode) -> list[Note]:
    names = sorted(name for name, file in code.files.items() if file in code.reader.refused)
    return [Note("", because("names-refused", names=names))] if names else []


def _against_newer(code: LockedCode, name: str) -> list[Bound]:
    """The bound that the newest release of a package would get, if it took the locked one's place."""
    problem, solution, reader = code.problem, code.solution, code.reader
    if name == PYTHON:
        other = LockedCode(problem, solution, reader, python=max(problem.pythons, default=None))
    elif name in code and (files := release_files(reader.index, name)):
        other = LockedCode(problem, solution, reader, replaced={name: files[-1]})
    else:
        return []
    findings = NameSearch(other).findings()
    locked = problem.stack.python if name == PYTHON else solution.versions.get(name)
    faults = [_Fault(other, findings, missing) for missing in findings.missing[:MOST_FAULTS]]
    turns = [(fault, fault.provider_turn) for fault in faults if fault.provider == name]
    bounds = (Bound(name, fault.evidence(turn), turn.bound) for fault, turn in turns if turn and turn.is_backwards)
    return [bound for bound in bounds if locked and admits(bound.specifier, Version(locked.public))][:1]


class _Fault:
    """One missing name, and the ways to mend it. Each is worked out only when it is needed."""

    def __init__(self, code: LockedCode, findings: NameFindings, missing: MissingName) -> None:
        self.code, self.findings, self.missing = code, findings, missing
        self.problem, self.solution, self.reader = code.problem, code.solution, code.reader

    def moves(self) -> Iterator[Amendment]:
        """Those that have not been tried, the smallest change first."""
        if self.supplier and self.supplier.name not in self.code:
            yield from self._add(self.supplier)
        if not self.missing.is_reached:  # the user may never import that part, so it is not worth another stack
            if not moves.is_in_stack(self.problem, self.provider):
                yield from (move for move in self._move_provider() if isinstance(move, Tentative))
            return
        if moves.is_in_stack(self.problem, self.provider):
            # A newer release of the user is a smaller change than an older framework. An older release is not.
            if self.provider_turn and self.provider_turn.is_backwards:
                yield from self._move_user()
        yield from self._move_provider()
        yield from self._move_user()

    def note(self) -> WillFail | None:
        """What will fail and what would mend it; None where the evidence is not enough to say so."""
        if not self.missing.is_reached:
            return None
        missing, turn = self.missing, self.provider_turn
        subject = missing.user or self.provider
        if turn:
            ways = [f"{one.package}{spell(one.bound)}" for one in (turn, self.user_turn) if one]
            return WillFail(subject, because("name-stays-missing", subject, why=self.evidence(turn), ways=ways))
        if self.supplier and self.supplier.name not in self.code:
            why = self._undeclared(self.supplier.name)
            return WillFail(subject, because("name-stays-missing", subject, why=why, ways=[self.supplier.name]))
        if self.provider or not self.findings.is_complete or supplying.is_accounted_for(self.code, missing):
            return None
        if self._may_be_its_own():
            return None
        return WillFail(subject, because("module-unknown", subject, place=self._place, module=missing.missing))

    def _may_be_its_own(self) -> bool:
        file = self.code.file(self.missing.user)
        release = self.reader.modules(file) if file else None
        return release is not None and release.has_inside(self.missing.use.top)

    @cached_property
    def supplier(self) -> Requirement | None:
        """For a module that is absent as a whole, the package that has it."""
        missing = self.missing
        is_absent = not missing.provider or (missing.provider == PYTHON and missing.missing == missing.use.top)
        if not is_absent or supplying.is_accounted_for(self.code, missing):
            return None
        return supplying.supplier(self.code, missing)

    @cached_property
    def provider(self) -> str:
        """The locked package, or Python, of which another release may have the name."""
        if self.missing.provider:
            return self.missing.provider
        return self.supplier.name if self.supplier and self.supplier.name in self.code else ""

    @cached_property
    def provider_turn(self) -> Turn | None:
        if self.provider == PYTHON:
            return history.of_python(self.missing, self.code.python)
        # Only the database's bound says when a module went. One in the importer's extras may have any cause.
        known = self.code.db.module_map.requirement(self.missing.use.name) if self.supplier else None
        if known and known.name == self.provider:
            if stated := history.of_bound(known, self.solution.versions.get(self.provider)):
                return stated
        if self.provider in self.problem.request.from_code or (locked := self.code.file(self.provider)) is None:
            return None
        use = self.missing.use
        if not self.missing.provider:  # it is the module that is looked for
            use = use._replace(name=self.missing.missing, module=self.missing.missing)
        return history.of_provider(self.reader, use, locked, self.code.date(self.missing.user))

    @cached_property
    def user_turn(self) -> Turn | None:
        user, turn = self.missing.user, self.provider_turn
        locked = self.code.file(user) if user != OWN_CODE and user not in self.problem.request.from_code else None
        if locked is None or turn is None:
            return None
        if turn.is_backwards:
            return history.of_user(self.reader, self.missing, locked, None)
        day = self.code.date(self.provider)
        return history.of_user(self.reader, self.missing, locked, day) if day else None

    def evidence(self, turn: Turn) -> Reason:
        """The use, and the release in which its name came or went."""
        return because(
            "lacks-name",
            turn.package,
            place=self._place,
            verb="imports" if self.missing.use.is_import else "uses",
            used=self.missing.missing if self.missing.missing == self.missing.use.top else self.missing.use.name,
            provider="Python" if turn.package == PYTHON else turn.package,
            version=turn.version,
            change="removed" if turn.is_backwards else "added",
        ).as_a(NameMismatch)

    @property
    def _place(self) -> str:
        """The project's own file is named with its line, since the user may want to change it."""
        use = self.missing.use
        return f"{use.path}:{use.line}" if self.missing.user == OWN_CODE else use.path

    def _undeclared(self, name: str) -> Reason:
        user, module = self.missing.user, self.missing.missing
        version = self.solution.versions.get(user) or ""
        return because("undeclared", name, place=self._place, module=module, user=user, version=version).as_a(
            UndeclaredImport
        )

    def _add(self, need: Requirement) -> list[Amendment]:
        if not overlap(need.specifier, self.problem.limit(need.name)):
            return []
        reason = self._undeclared(need.name)
        bounds = [Bound(need.name, reason, need.specifier)] if need.specifier else []
        changes = (*bounds, *placement.want(self.problem, Spec(name=need.name), reason))
        return self.problem.unmade([Tentative(need.name, reason, changes)])

    def _move_provider(self) -> Iterator[Amendment]:
        turn = self.provider_turn
        if turn and (move := moves.untried(self.problem, self.solution, turn, self.evidence(turn))):
            as_sure = [use for use in self.findings.working if use.when <= self.missing.use.when]
            if not history.breaks_another(self.reader, turn, as_sure, self.code.python):
                yield move

    def _move_user(self) -> Iterator[Amendment]:
        if placement.is_pinned(self.problem, self.missing.user) or not (self.provider_turn and self.user_turn):
            return
        why = self.evidence(self.provider_turn)
        version = self.solution.versions.get(self.missing.user)
        reason = because("uses-name", self.missing.user, version=version, why=why).as_a(NameMismatch)
        if move := moves.untried(self.problem, self.solution, self.user_turn, reason):
            yield move
