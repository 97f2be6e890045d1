"""repair: finds what is wrong with an environment, and mends it with the fewest changes. docs/repair.md has the rules.

`diagnosis` finds the faults. `planning` runs `search` over selections, and checks each answer with a `trial`.
`installing` makes the changes, under a `backup`. An environment of envsolve's own goes through `locked` instead.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from envsolve.accelerators.machine import detect
from envsolve.audit.readers.prefix import listing_of
from envsolve.database import Database
from envsolve.engines.conda import INSTALL_PATIENCE, Conda
from envsolve.environment.prefix import Prefix
from envsolve.errors import InputError, SystemFailureError
from envsolve.inputs import parse_targets
from envsolve.model import CONDA_FORGE, Arguments, Target, because
from envsolve.settings import Settings
from envsolve.sources.names import NameReader
from envsolve.workflows.inspect import user_indexes
from envsolve.workflows.repair import commands, proof
from envsolve.workflows.repair.backup import Backups
from envsolve.workflows.repair.catalog import Catalog
from envsolve.workflows.repair.diagnosis import PrefixDiagnosis, diagnose
from envsolve.workflows.repair.failed_command import FailedCommand
from envsolve.workflows.repair.history import note_in_history
from envsolve.workflows.repair.installing import Installer
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.locked import LockedRepair, way_back
from envsolve.workflows.repair.places import keys_to_keep
from envsolve.workflows.repair.planning import RepairPlan, plan_repair
from envsolve.workflows.repair.selection import selection_of

Progress = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Applied:
    """How applying a plan ended."""

    after: PrefixDiagnosis  # the check that followed the changes
    is_put_back: bool  # that check was no better, so the environment is as it was


class Repair:
    """The steps of one repair, to be called in order: `diagnose`, `plan`, `apply`."""

    def __init__(self, catalog: Catalog, arguments: Arguments, keep: Sequence[str]) -> None:
        self.prefix, self.catalog, self.arguments = catalog.prefix, catalog, arguments
        self.judge = _judge(catalog)
        self.keep = keys_to_keep(keep, self.judge.installed, catalog.db)
        self.diagnosis = PrefixDiagnosis()
        self._plan = RepairPlan()
        self._installer = Installer(self.judge.installed, catalog)
        self._selection = self.judge.installed
        self._locked: LockedRepair | None = None

    def diagnose(self, progress: Progress, command: str = "") -> PrefixDiagnosis:
        """Finds the faults. It imports every package, and runs the command that has to work, if there is one."""
        proof.check_command(command, self.prefix)
        progress(f"Checking {len(self.prefix.packages)} packages")
        self.diagnosis = diagnose(self.judge, command)
        return self.diagnosis

    def plan(self, progress: Progress, *, may_download: bool = True) -> RepairPlan:
        """The changes that would clear the faults. The environment is not touched.

        With `may_download`, releases are fetched and imported in a copy. Without, the index is only read.
        """
        self._installer.progress = progress
        if self.prefix.is_ours:
            self._locked = way_back(self.diagnosis, self.catalog)
            if self._locked:
                self._plan = self._locked.described(self.diagnosis, self.keep, self.catalog)
        elif self.prefix.find_python() is None:
            unmended = [(fault, [because("repair-python-stays")]) for fault in self.diagnosis.faults]
            self._plan = RepairPlan(unmended=unmended)
        elif self.diagnosis.faults:
            found, self._selection = plan_repair(
                self.diagnosis, self.judge, self._installer, self.keep, progress, may_download=may_download
            )
            self._plan = replace(found, commands=commands.by_hand(found.changes, self.catalog))
        # A command that no release mends may be at fault itself, and would fail in a new environment too.
        unmendable = [fault for fault, _ in self._plan.unmended if not isinstance(fault, FailedCommand)]
        if unmendable and not self.prefix.is_ours:
            machine = self.catalog.target.args() if self.arguments.gpus or self.arguments.driver else []
            anew = commands.starting_anew(self.judge.installed, self.keep, self.catalog, machine)
            self._plan = replace(self._plan, anew=anew)
        return self._plan

    def apply(self, progress: Progress) -> Applied:
        """Fetches, changes and checks again. An error or an interruption first puts the environment back."""
        self._installer.progress = progress
        if self._locked:
            self._locked.fetch(progress)
        else:
            self._installer.fetch(self._selection)
        if self.prefix.reread().packages != self.prefix.packages:
            raise SystemFailureError(f"{self.prefix.path} has changed since it was checked; run the command again")
        backups = Backups(self.prefix)
        progress("Saving the environment")
        try:
            backups.begin({change.key: [change.before, change.after] for change in self._plan.changes})
            after = self._change_and_check(progress)
            if self._is_better(after):
                backups.finish()
                return Applied(after=after, is_put_back=False)
        finally:
            if backups.is_interrupted:
                progress("Putting the environment back")
            backups.abandon()
        return Applied(after=after, is_put_back=True)

    def _change_and_check(self, progress: Progress) -> PrefixDiagnosis:
        progress("Applying the changes")
        if self._locked:
            self._locked.apply(progress)
        else:
            self._installer.apply(self._selection, self.prefix)
            note_in_history(self.prefix, self._plan.changes)
        progress("Checking again")
        return diagnose(_judge(replace(self.catalog, prefix=self.prefix.reread())), self.diagnosis.command)

    def _is_better(self, after: PrefixDiagnosis) -> bool:
        """Nothing new is wrong, and something that was wrong is not."""
        return not after.faults or after.symptoms < self.diagnosis.symptoms


def _judge(catalog: Catalog) -> Judge:
    listing = listing_of(catalog.prefix, catalog.db)
    return Judge(selection_of(catalog.prefix, listing, catalog.db), catalog, listing.variant)


@contextmanager
def open_repair(
    prefix: Prefix, arguments: Arguments, db: Database, keep: Sequence[str] = (), *, offline: bool = False
) -> Iterator[Repair]:
    """A repair of an environment, for this machine or for the GPUs and driver that `arguments` name."""
    sources = arguments.sources or db.default_sources
    target, index = _target(prefix, arguments, db), user_indexes(arguments, db, offline=offline)
    with ExitStack() as stack:
        stack.enter_context(closing(index.http))
        conda = _conda(prefix, arguments, index.settings) if prefix.is_conda and CONDA_FORGE in sources else None
        if conda:
            stack.enter_context(closing(conda))
        names, hosts = stack.enter_context(NameReader(index)), db.hosts.keys() & sources
        catalog = Catalog(prefix=prefix, db=db, target=target, index=index, names=names, conda=conda, hosts=hosts)
        yield Repair(catalog, arguments, keep)


def _target(prefix: Prefix, arguments: Arguments, db: Database) -> Target:
    machine = detect()
    if not (arguments.gpus or arguments.driver):
        if machine.problem:
            raise InputError(f"{machine.problem} Give --gpu and --driver instead.")
        arguments = replace(arguments, gpus=machine.gpus, driver=machine.driver)
    here = replace(arguments, glibc=arguments.glibc or machine.glibc, platforms=(machine.platform,))
    target = parse_targets(here, db)[0]
    if arguments.platforms and [one.platform for one in parse_targets(arguments, db)] != [target.platform]:
        raise InputError(f"--platform: {prefix.path} is repaired by running it, so only for this {target.platform}")
    return target


def _conda(prefix: Prefix, arguments: Arguments, settings: Settings) -> Conda:
    """An engine for the channels that --sources lists, or else for those that the packages came from."""
    if arguments.sources:
        listed = [source.removeprefix("conda:") for source in arguments.sources if source.startswith("conda:")]
        return Conda(settings, listed, patience=INSTALL_PATIENCE)
    urls = (str(package.record.get("url") or "") for package in prefix.conda_packages)
    addresses = dict.fromkeys(url.rsplit("/", 2)[0] for url in urls if url.startswith(("http://", "https://")))
    others = [address for address in addresses if not address.endswith(f"/{CONDA_FORGE}")]
    return Conda(settings, others, patience=INSTALL_PATIENCE)
