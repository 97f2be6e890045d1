"""Searches for the cheapest selection that is free of faults.

It starts from what is installed, takes one fault, and follows each option that could clear it. A change may cause
new faults, which are cleared in turn. Cheaper selections are looked at first, so the first sound one is the best.
"""

import heapq
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from envsolve.model import Reason, because
from envsolve.workflows.repair.failed_command import FailedCommand
from envsolve.workflows.repair.failed_import import FailedImport
from envsolve.workflows.repair.faults import FailedStep, Fault, MoveOption, Option, ResetOption
from envsolve.workflows.repair.moves import Mover
from envsolve.workflows.repair.selection import CONDA, ReleaseSelection

MOST_STEPS = 400  # options that one search follows
MOST_STEPS_TO_SETTLE = 30


@dataclass(frozen=True)
class _Node:
    selection: ReleaseSelection
    # By each package that has moved, the faults that it moved for. A later move must not bring them back.
    moved_for: Mapping[str, tuple[Fault, ...]] = field(default_factory=dict)


class Search:
    """One object serves all the searches of a repair, and remembers why options led nowhere."""

    def __init__(self, mover: Mover) -> None:
        self.mover, self.costs, self.judge = mover, mover.costs, mover.judge
        self.dead_ends: dict[Hashable, dict[str, Reason]] = {}  # by a fault's identity, and then by package
        self._order = itertools.count()

    def cheapest(self, seen: Sequence[Fault], tolerated: Collection[Hashable] = ()) -> ReleaseSelection | None:
        """The cheapest selection that has none of the faults that were `seen`, and none that the judge finds.

        Faults whose identities are `tolerated` do not count. None if no such selection is found.
        """
        return self._cheapest_from(self.judge.installed, seen, tolerated, MOST_STEPS)

    def settled(self, selection: ReleaseSelection, before: ReleaseSelection) -> ReleaseSelection | None:
        """A selection with what must move along with its change, so that the judge finds no more than `before`."""
        tolerated = {fault.identity for fault in self.judge.faults(before)}
        return self._cheapest_from(selection, (), tolerated, MOST_STEPS_TO_SETTLE)

    def _cheapest_from(
        self, start: ReleaseSelection, seen: Sequence[Fault], tolerated: Collection[Hashable], most_steps: int
    ) -> ReleaseSelection | None:
        queue: list[tuple[float, int, _Node, tuple[Fault, Option] | None]] = []
        heapq.heappush(queue, (0, next(self._order), _Node(start), None))
        visited, steps = set(), 0
        while queue and steps < most_steps:
            cost, _, node, step = heapq.heappop(queue)
            if step is not None:
                steps += 1
                for child in self._follow(node, *step):
                    total = self.costs.of(child.selection) + self._doubt(child)
                    heapq.heappush(queue, (total, next(self._order), child, None))
            elif node.selection not in visited:
                visited.add(node.selection)
                fault = next((f for f in self.faults(node.selection, seen) if f.identity not in tolerated), None)
                if fault is None:
                    return node.selection
                # Following an option takes requests or trials, so it waits until nothing cheaper is left.
                for option in fault.options(node.selection, self.judge):
                    heapq.heappush(queue, (cost + self._least(option, node), next(self._order), node, (fault, option)))
        return None

    def faults(self, selection: ReleaseSelection, seen: Sequence[Fault]) -> Iterator[Fault]:
        """A selection's faults, the imports and the command last: clearing the others often clears those too."""
        yield from (f for f in seen if not isinstance(f, FailedStep) and f.persists(selection, self.judge))
        yield from self.judge.faults(selection)
        imports = [fault for fault in seen if isinstance(fault, FailedImport)]
        imports.sort(key=lambda fault: fault.absent is None)  # a missing name is cleared by reading, with no trial
        yield from (fault for fault in imports if fault.persists(selection, self.judge))
        yield from (f for f in seen if isinstance(f, FailedCommand) and f.persists(selection, self.judge))

    def _doubt(self, node: _Node) -> float:
        """What is added to a selection's cost, for the releases that may not really clear what they moved for."""
        moved = ((node.selection.members.get(key), faults) for key, faults in node.moved_for.items())
        return sum(max(fault.doubt_after(now, self.judge) for fault in faults) for now, faults in moved if now)

    def _least(self, option: Option, node: _Node) -> float:
        """The least that an option can add to a node's cost."""
        if isinstance(option, ResetOption):
            return 0
        member = node.selection.find(option.name)
        if member and (not member.is_installed or node.selection.hidden_by(member)):
            return option.doubt
        return self.costs.least(member.key if member else option.name) + option.doubt

    def _follow(self, node: _Node, fault: Fault, option: Option) -> Iterator[_Node]:
        if isinstance(option, MoveOption):
            yield from self._moved(node, fault, option)
            return
        again = [*option.again, *self.mover.overwritten_by(option.remove, node.selection)]
        if self._may_change(fault, [*option.remove, *again]):
            if selection := self.mover.reset(node.selection, option.remove, again):
                yield _Node(selection, node.moved_for)

    def _moved(self, node: _Node, fault: Fault, move: MoveOption) -> Iterator[_Node]:
        current = node.selection.find(move.name)
        key = current.key if current else move.name
        if not self._may_change(fault, [key, *move.instead_of]):
            return
        if current and (hidden := node.selection.hidden_by(current)):  # conda's own package may be the one that fits
            for child in self._follow(node, fault, ResetOption(remove=(key,), again=(hidden.key,))):
                if not fault.persists(child.selection, self.judge):
                    yield child
        to_clear = (*node.moved_for.get(key, ()), fault)
        if selection := self.mover.move(node.selection.changed(remove=move.instead_of), key, move, to_clear):
            yield _Node(selection, {**node.moved_for, key: to_clear})
            self._note(fault, key, because("repair-breaks-others", key.removeprefix(CONDA)))
        elif key not in self.dead_ends.get(fault.identity, {}):
            python = self.judge.catalog.prefix.python_version
            self._note(fault, key, because("repair-no-release", key.removeprefix(CONDA), python=python))

    def _may_change(self, fault: Fault, keys: Sequence[str]) -> bool:
        for key in keys:
            if why := self.costs.why_fixed(key):
                self._note(fault, key, why)
                return False
        return True

    def _note(self, fault: Fault, key: str, why: Reason) -> None:
        """Notes what to say of a package, should the fault prove to have no repair."""
        self.dead_ends.setdefault(fault.identity, {})[key] = why
