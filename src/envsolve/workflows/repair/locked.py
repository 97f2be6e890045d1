"""Repairs an environment that envsolve made, by bringing it back to its lock."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from envsolve.engines import uv
from envsolve.environment.apply import LockOrigin, apply
from envsolve.environment.installers import conda_for
from envsolve.environment.plan import Plan, plan
from envsolve.environment.prefix import Prefix
from envsolve.errors import InputError
from envsolve.formats import folder as folders
from envsolve.formats import lines
from envsolve.formats.record import Stored
from envsolve.model import PYTHON, Package, Reason, because
from envsolve.project import LOCK_FOLDER, Project
from envsolve.project.jobs import lock_folders
from envsolve.sources.locate import Locator
from envsolve.workflows import install
from envsolve.workflows.repair import commands
from envsolve.workflows.repair.catalog import Catalog
from envsolve.workflows.repair.changes import PlannedChange
from envsolve.workflows.repair.diagnosis import PrefixDiagnosis
from envsolve.workflows.repair.failed_command import FailedCommand
from envsolve.workflows.repair.planning import RepairPlan


@dataclass(frozen=True)
class LockedRepair:
    """The way back to a lock."""

    steps: Plan
    origin: LockOrigin
    locator: Locator

    def described(self, diagnosis: PrefixDiagnosis, keep: Collection[str], catalog: Catalog) -> RepairPlan:
        """The plan as the user sees it. Raises InputError if it would change a package in `keep`."""
        before = {package.key: package.version for package in self.steps.prefix.packages}
        changes = [
            PlannedChange(key=package.key, before=package.version, after="", mends=(because("repair-not-locked"),))
            for package in self.steps.remove
        ]
        for package in self.steps.install:
            size, mends = self.locator.size(package), self._mended_by(catalog.db.name_of(package), diagnosis)
            was = before.get(package.key, "")
            changes.append(PlannedChange(key=package.key, before=was, after=package.version, size=size, mends=mends))
        if kept := [change.name for change in changes if change.key in keep]:
            advice = f"to keep it, change the lock: envsolve add {kept[0]}==VERSION"
            raise InputError(f"--keep {kept[0]}: this environment follows the lock in {self.origin.folder}; {advice}")
        again = ["envsolve", "install", commands.shown(self.steps.prefix.path)]
        again += ["-o", commands.shown(self.origin.folder)]
        again += [word for group in self.origin.groups for word in ("--group", group)]
        if self.steps.changes:
            removal = commands.pip_removal(changes, catalog) if self.steps.prefix.find_python() else []
            return RepairPlan(changes=changes, commands=[*removal, again], lock=self.origin.folder)
        unmended = [(fault, [because("repair-lock-at-fault", folder=self.origin.folder)]) for fault in diagnosis.faults]
        return RepairPlan(unmended=unmended, lock=self.origin.folder)

    def _mended_by(self, name: str, diagnosis: PrefixDiagnosis) -> tuple[Reason, ...]:
        reasons = tuple(fault.reason for fault in diagnosis.faults if name in fault.parties)
        return reasons or (because("repair-as-locked"),)

    def fetch(self, progress: Callable[[str], None]) -> None:
        """Downloads what will be installed into the caches. An environment with no Python has nothing to lose."""
        new = replace(self.steps.lock, packages=self.steps.install)
        if self.steps.prefix.find_python() and not self.steps.recreate:
            self._fetch_wheels([package for package in lines.of_manager(new, "pip") if not package.sdist], progress)
            self._fetch_conda(
                [package for package in lines.of_manager(new, "conda") if package.name != PYTHON], progress
            )

    def _fetch_wheels(self, packages: Sequence[Package], progress: Callable[[str], None]) -> None:
        """uv fills its cache only by installing, so it installs into a folder that is then deleted."""
        if not packages:
            return
        index = self.locator.index
        located = [uv.without_token(index, self.locator.wheel(package)) for package in packages]
        index.settings.cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=index.settings.cache) as spare:
            (listed := Path(spare, "wheels.txt")).write_text("\n".join(map(lines.by_address, located)))
            place = ["--python", self.steps.prefix.python, "--target", Path(spare, "wheels")]
            arguments = ["pip", "install", *place, "--no-deps", "--require-hashes", "-r", listed]
            uv.run(index, arguments, heard=uv.downloads(progress))

    def _fetch_conda(self, packages: Sequence[Package], progress: Callable[[str], None]) -> None:
        python = next((package for package in self.steps.prefix.conda_packages if package.name == PYTHON), None)
        if not (packages and python):
            return
        with closing(conda_for(self.locator)) as conda:
            urls = (self.locator.first_answering(conda.addresses_of(package)) or package.url for package in packages)
            located = [replace(package, url=url) for package, url in zip(packages, urls, strict=True)]
            conda.fetch(self.steps.lock.target.platform, located, python.record_path, progress)

    def apply(self, progress: Callable[[str], None]) -> None:
        """Makes the changes, as `sync` would."""
        apply(self.steps, self.locator, progress, self.origin)


def way_back(diagnosis: PrefixDiagnosis, catalog: Catalog) -> LockedRepair | None:
    """What brings an environment to its lock. Packages that the user added stay, unless something is wrong.

    If the lock cannot be found: None for an environment with no fault, and InputError for any other.
    """
    prefix, settings = catalog.prefix, catalog.index.settings
    if (found := _lock_of(prefix)) is None:
        if not diagnosis.faults:
            return None
        problem = f"envsolve made {prefix.path}, so it is repaired through its lock, and that cannot be found"
        raise InputError(f"{problem}. Run this in the project's folder, or run: envsolve install {prefix.path} -o LOCK")
    folder, stored = found
    whole = install.for_this_machine(stored.environments)
    groups = [group for group in (prefix.state.groups if prefix.state else ()) if group in whole.groups]
    lock, wheelhouse = whole.subset(groups), settings.cache / "wheelhouse"
    steps = plan(prefix, lock, wheelhouse, exact=False)
    added = {package.key for package in prefix.packages} - {package.key for package in lock.packages}
    moved = {catalog.db.name_of(package) for package in steps.install}
    needs_moved = (need.name in moved for one in prefix.pip_packages if one.key in added for need in one.requirements)
    # A command's traceback also passes through what only runs it, such as a pytest that the user has added.
    at_fault = {name for fault in diagnosis.faults if not isinstance(fault, FailedCommand) for name in fault.parties}
    if added & at_fault or any(needs_moved):
        steps = plan(prefix, lock, wheelhouse, exact=True)
    return LockedRepair(steps, LockOrigin(folder, groups), install.locator_for(stored, None, settings, catalog.db))


def _lock_of(prefix: Prefix) -> tuple[Path, Stored] | None:
    """The lock that the environment notes. Earlier releases noted none, and a project may have been moved."""
    state = prefix.state
    if state and state.lock and Path(state.lock).is_dir() and (stored := folders.read(Path(state.lock))):
        return Path(state.lock), stored
    projects = (Project.around(prefix.path.parent), Project.around())
    for folder in (folder for project in projects for folder in lock_folders(project.root / LOCK_FOLDER)):
        stored = folders.read(folder)
        if stored and any(state is None or state.asked in (None, one.asked) for one in stored.environments):
            return folder, stored
    return None
