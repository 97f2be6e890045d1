"""sync, and the first half of run: locks if the lock is stale, and brings an environment to the lock."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from envsolve.database import Database
from envsolve.environment.apply import Installed, LockOrigin, alone_in, apply, check_folder, check_site
from envsolve.environment.building import built_folders
from envsolve.environment.check import misfits
from envsolve.environment.plan import Plan, plan
from envsolve.environment.prefix import Prefix
from envsolve.environment.prefix.state import write_state
from envsolve.errors import InputError
from envsolve.formats.script import afterwards
from envsolve.model import Arguments, Environment, Reason, because
from envsolve.project import ready, staleness, targets, watching
from envsolve.project.jobs import Job, Local, database_for, jobs_from_locks
from envsolve.sources.locate import Locator
from envsolve.verify.imports import StepRunner
from envsolve.workflows import install
from envsolve.workflows.lock import Options, Outcome, Progress, lock

IMPORT_SECONDS = 900


@dataclass(frozen=True, kw_only=True)
class SyncOptions:
    """Which environment is wanted, and how strictly."""

    prefix: Path | None = None
    target: str | None = None
    groups: Sequence[str] = ()
    all_groups: bool = False
    locked: bool = False  # a stale lock is a failure
    exact: bool = True  # false keeps the groups and stray packages that the environment has, and imports nothing
    wheelhouse: Path | None = None
    record: Path | None = None  # where a success is noted for the next command
    words: Callable[[Reason], str] = str  # for the warnings in that note


@dataclass(frozen=True, kw_only=True)
class Synced:
    """What a sync did, or why it stopped."""

    outcome: Outcome | None = None  # of locking, if the lock was stale
    stale: Sequence[str | Reason] = ()  # under `locked`
    prefix: Path | None = None
    target: str = ""
    installed: Installed | None = None  # None where nothing had to change
    removed: Sequence[str] = ()
    warnings: Sequence[Reason] = ()
    failure: Reason | None = None
    proof: Sequence[Reason] = ()  # what a proof under `locked` ran, and what it could not
    result: ready.Ready | None = None  # of a success


def sync(given: Arguments, options: Options, wanted: SyncOptions, progress: Progress) -> Synced:
    """Several at once take turns. Under `locked`, with a prefix elsewhere, nothing is written into the project."""
    stale, outcome = _stale(given, options), None
    if stale and wanted.locked:
        return Synced(stale=stale)
    if stale or (options.proof is not None and not wanted.locked):
        with options.project.turn():
            if options.proof is not None or _stale(given, options):  # another may have locked meanwhile
                outcome = lock(given, options, progress)
        if outcome and outcome.refused:
            return Synced(outcome=outcome)
    return replace(_to_lock(given, options, wanted, progress), outcome=outcome)


def existing_environment(given: Arguments, options: Options, target: str | None) -> Prefix:
    """The environment that `sync` would choose, as it is. The manifest is not read."""
    known = targets.stored_locks(options.output)
    name = targets.choose(known, target, database_for(given)) if known else target or ""
    path = options.project.environment(name)
    if (prefix := Prefix(path)).find_python() is None:
        raise InputError(f"{path} holds no environment to run in; make it with envsolve sync, or leave out --no-sync")
    return prefix


def _stale(given: Arguments, options: Options) -> list[str | Reason]:
    return staleness.reasons(given, options.output, options.project, detect=False)


def _to_lock(given: Arguments, options: Options, wanted: SyncOptions, progress: Progress) -> Synced:
    """Brings the chosen target's environment to the lock that is in place."""
    jobs = {job.name: job for job in jobs_from_locks(given, options.output, Local())}
    inputs = watching.input_stamps(options.project, options.output, list(jobs.values()))
    if any(line for job in jobs.values() for line in staleness.differences(job)):  # an edit was saved just now
        wanted = replace(wanted, record=None)
    locks = {name: job.stored for name, job in jobs.items() if job.stored}
    name = targets.choose(locks, wanted.target, next(iter(jobs.values())).db)
    job, whole = jobs[name], install.for_this_machine(locks[name].environments)
    groups = install.groups_of(whole, wanted.groups, every=wanted.all_groups)
    path = wanted.prefix or options.project.environment(name)
    check_folder(path, whole)
    if not wanted.prefix:
        options.project.make_home()
    locator = install.locator_for(
        locks[name], job.request, job.settings(given.mirrors, offline=options.offline), job.db
    )
    wanted = replace(
        wanted, prefix=path, groups=groups, wheelhouse=wanted.wheelhouse or locator.settings.cache / "wheelhouse"
    )
    with alone_in(path, wait=True), closing(locator.index.http):
        done = _to_environment(job, whole, wanted, inputs, locator, progress)
    if wanted.locked and options.proof is not None and not done.failure:
        from envsolve.workflows.prove.in_place import prove_in_place  # which loads the solver

        proof = prove_in_place(Prefix(path), whole.subset(groups), job, options, progress)
        return replace(done, failure=proof.failure, proof=proof.remarks)
    return done


def _to_environment(
    job: Job, whole: Environment, wanted: SyncOptions, inputs: ready.Stamps, locator: Locator, progress: Progress
) -> Synced:
    """The part of a sync that one process does at a time. `inputs` are the stamps of what the job was read from."""
    assert wanted.prefix and wanted.wheelhouse
    done = Synced(prefix=wanted.prefix, target=job.name)
    if not wanted.exact and wanted.record and (result := ready.read(wanted.record, exact=False)):
        return replace(done, result=result)  # of a job's many ranks, the one that we waited for has done it all
    prefix, groups = Prefix(wanted.prefix), list(wanted.groups)
    if prefix.state and not wanted.exact:
        groups += [group for group in prefix.state.groups if group in whole.groups]
    environment = whole.subset(groups)
    changes = plan(prefix, environment, wanted.wheelhouse, exact=wanted.exact)
    installed = _install(changes, LockOrigin(job.folder, groups), locator, progress)
    done = replace(done, warnings=misfits(environment, job.db))
    if changes.changes:
        prefix, done = installed.contents, replace(done, installed=installed, removed=_removed(changes, job.db))
    if wanted.exact and (failure := _check_imports(prefix, job, progress)):
        return replace(done, failure=failure)
    warnings, activation = list(map(wanted.words, done.warnings)), ready.changes_to(prefix.activation())
    result = ready.Ready(target=job.name, exact=wanted.exact, warnings=warnings, changes=activation)
    if wanted.record:
        builds = built_folders(environment, wanted.wheelhouse)
        ready.write(wanted.record, result, watching.watched(inputs, prefix, builds))
    return replace(done, result=result)


def _install(changes: Plan, origin: LockOrigin, locator: Locator, progress: Progress) -> Installed:
    path, lock = changes.prefix.path, changes.lock
    if changes.recreate:
        progress(f"Making {path} anew")
    to_build = tuple(build for build in lock.builds if lock.find(build.name) in changes.install)
    check_site(replace(lock, builds=to_build), changes.wheelhouse)
    installed = apply(changes, locator, progress, origin)
    if changes.changes and not (path / ".gitignore").exists():
        (path / ".gitignore").write_text("*\n")
    return installed


def _removed(changes: Plan, db: Database) -> list[str]:
    """The names of the packages that went, but for conda's that the lock now has as wheels."""
    wheels = {db.name_of(package) for package in changes.lock.packages if package.manager == "pip"}
    return [one.name for one in changes.remove if one.manager == "pip" or db.from_conda(one.name) not in wheels]


def _check_imports(prefix: Prefix, job: Job, progress: Progress) -> Reason | None:
    """Imports what was asked for, except what has imported before and has not changed since. Gives the first fault."""
    state = prefix.reread().state
    names = [name for name in state.asked or () if name not in state.imported] if state else []
    if not (state and names):
        return None
    progress("Checking that it imports")
    for finding, failure in StepRunner(prefix, job.db).import_faults(names, time.monotonic() + IMPORT_SECONDS):
        if job.request.unlocked and failure.error.startswith("ModuleNotFoundError"):
            commands = "; ".join(afterwards(job.request.unlocked))
            return because("needs-unlocked", finding.subject, step=str(failure.step), error=failure.error, run=commands)
        return finding.reason
    with suppress(PermissionError):  # someone else's environment
        write_state(prefix.path, replace(state, imported=state.asked or ()))
    return None
