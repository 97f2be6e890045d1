"""Tries a selection in a copy of the environment, whose files are hard links to the user's own."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

from envsolve.environment.prefix import Prefix
from envsolve.errors import InputError, SystemFailureError
from envsolve.workflows.repair import backup, proof
from envsolve.workflows.repair.changes import Costs
from envsolve.workflows.repair.faults import FailedStep, MoveOption
from envsolve.workflows.repair.imports import ImportCheck
from envsolve.workflows.repair.installing import Installer
from envsolve.workflows.repair.moves import Mover
from envsolve.workflows.repair.search import Search
from envsolve.workflows.repair.selection import Member, ReleaseSelection

LARGEST_DOWNLOAD = 300_000_000  # bytes for one trial; a larger release is fetched only once it is in the plan
MOST_PROBES = 60  # single releases that one repair tries
MOST_AFTER_A_PASS = 12  # in search of a smaller change, once the command has passed
_PYTHON_SCRIPT = re.compile(rb"#!.*python|#!/bin/sh\n'''exec'")  # the second is for a path that is long, or has spaces


class Trial:
    """The copy is made when it is first needed. Close this to delete it."""

    def __init__(
        self, costs: Costs, installer: Installer, command: str, progress: Callable[[str], None], *, may_download: bool
    ) -> None:
        """Without `may_download` nothing is tried, and dates stand in for the trials."""
        self.may_download = may_download
        self.has_guessed = False
        self.passed_in: set[ReleaseSelection] = set()  # the selections in which the user's command passed
        self.judge, self.installer, self.progress = costs.judge, installer, progress
        self.command, self.keep = command, costs.keep
        self.original = self.judge.catalog.prefix
        self._folder: Path | None = None
        self._probes = 0
        self._last_run = MOST_PROBES  # the probe after which the command is tried with no more releases

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None

    def may_try(self, selection: ReleaseSelection) -> bool:
        """Whether the user has agreed to downloads, and a selection's is small enough to be made for a trial."""
        if not self.may_download:
            return False
        new = (member for member in selection if not member.is_installed)
        return sum(map(self.judge.catalog.size, new)) <= LARGEST_DOWNLOAD

    def faults(self, selection: ReleaseSelection) -> list[FailedStep]:
        """What importing every package and running the user's command show, once a selection is installed."""
        check = ImportCheck(self._holding(selection), selection, self.judge)
        return [*check.run().faults, *proof.faults_of(self.command, check)]

    def still_fails(self, fault: FailedStep, selection: ReleaseSelection, member: Member, move: MoveOption) -> bool:
        """Whether a step fails in the same way with one member changed. Another error is a fault of its own."""
        catalog = self.judge.catalog
        ready = catalog.with_file(member, self.judge.root(selection))
        if ready is None or self._probes >= (self._last_run if fault.failure.step.command else MOST_PROBES):
            return True
        changed = catalog.solved_with(ready, selection, ()) if ready.is_conda else selection.changed(put=[ready])
        if changed and fault.failure.step.command:
            changed = self._settled(changed, selection, ready)
        if changed is None:
            return False  # releases this far away do not fit, so the search must look nearer
        if not self.may_try(changed):
            self.has_guessed = True
            fault.unproved[member] = move.doubt
            return fault.seems_to_fail_with(ready, move, self.judge)
        return self._fails_in_copy(fault, changed, member, move)

    def _fails_in_copy(self, fault: FailedStep, selection: ReleaseSelection, member: Member, move: MoveOption) -> bool:
        self._probes += 1
        self.progress(f"Trying {member.name} {member.version} in a copy")
        try:
            check = ImportCheck(self._holding(selection), selection, self.judge)
        except SystemFailureError:  # an old release that no longer builds or installs
            return False
        step = fault.failure.step
        failure = proof.failure_of(step.command, check) if step.command else check.failure_of(step.statement)
        if failure and failure.repeats(fault.failure):
            fault.failed_in.add(selection)
            return True
        if failure:
            fault.unproved[member] = move.doubt
        elif step.command:
            self.passed_in.add(selection)
            self._last_run = min(self._last_run, self._probes + MOST_AFTER_A_PASS)
        return False

    def _settled(self, changed: ReleaseSelection, before: ReleaseSelection, moved: Member) -> ReleaseSelection | None:
        """A command runs much code, and an unmet requirement would stop it before it comes to its own fault."""
        costs = Costs(self.judge, {*self.keep, moved.key})
        return Search(Mover(costs, self.still_fails, lambda _: None)).settled(changed, before)

    def _holding(self, selection: ReleaseSelection) -> Prefix:
        self.installer.fetch(selection)
        places = backup.places_of(self.original)
        if self._folder is None:
            self._folder = Path(mkdtemp(prefix=".envsolve-trial-", dir=self._place()))
            backup.link_tree(self.original.path, self._folder / "env", places)
        else:
            added, replaced = backup.differences(self.original.path, self._folder / "env", places)
            kept = [path for path in added if not path.endswith(".pyc")]  # bytecode goes with its source
            backup.put_back(self.original.path, Prefix(self._folder / "env"), kept, replaced)
        copy = Prefix(self._folder / "env")
        if not all(site.is_relative_to(copy.path) for site in copy.sites):
            raise InputError(f"{self.original.path} reaches its site-packages by a link, so it cannot be copied")
        self.installer.apply(selection, copy, is_copy=True)
        if self.command:
            _start_with_active_python(copy.python.parent)
        return copy.reread()

    def _place(self) -> Path:
        """The cache, unless only a folder within the environment can hold links to its files."""
        scratch = self.judge.catalog.index.settings.cache / "scratch"
        scratch.mkdir(parents=True, exist_ok=True)
        if scratch.stat().st_dev == self.original.path.stat().st_dev or not os.access(self.original.path, os.W_OK):
            return scratch
        return self.original.path


def _start_with_active_python(folder: Path) -> None:
    """A script such as pytest names the user's own Python in its first line. In a copy, it must start the copy's."""
    for script in folder.iterdir():
        if script.is_symlink() or not script.is_file():
            continue
        with script.open("rb") as file:
            is_pythons = _PYTHON_SCRIPT.match(file.read(1000)) is not None
        if is_pythons:
            content = b"#!/usr/bin/env python\n" + script.read_bytes()
            script.unlink()  # it is a link to the user's own file
            script.write_bytes(content)
            script.chmod(0o755)
