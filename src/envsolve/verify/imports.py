"""Runs imports and commands in an environment, and tells the first that fails."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from envsolve.accelerators.machine import detect
from envsolve.database import Database
from envsolve.database.checks import NO_DRIVER, Check
from envsolve.environment.prefix import Distribution, Prefix
from envsolve.environment.prefix.processes import run_together
from envsolve.errors import redact
from envsolve.explain import traceback
from envsolve.model import because
from envsolve.model.finding import Finding, Replace
from envsolve.verify import applies, general, run_check

_NO_NETWORK = ("URLError", "ConnectionError", "ConnectError", "gaierror")  # of urllib, requests, httpx and socket
_NO_GPU = (*NO_DRIVER, "No CUDA GPUs", "driver version is insufficient", "InsufficientDriver", "0 active drivers")
_SYSTEM_LIBRARY = re.compile(r"(lib[\w+.-]+\.so[\d.]*): cannot open shared object")
# The module of an exception's class, addresses, temporary names and numbers.
_CHANGEABLE = re.compile(r"^(\w+\.)+|0x[0-9a-f]+|\btmp\w{8}\b|[\d.]+")
_MARK = "envsolve-step "  # printed with a step's number before it runs
_TOO_SLOW = "it did not finish in time"


@dataclass(frozen=True)
class Step:
    """One of: a package to import, a statement of the project's, or the user's command."""

    package: str = ""
    statement: str = ""
    command: str = ""

    def __str__(self) -> str:
        return f"import of {self.package}" if self.package else f"step `{self.command or self.statement}`"


@dataclass(frozen=True, kw_only=True)
class StepFailure:
    """What a step that failed has printed. A Finding is made from it where a remedy is wanted."""

    step: Step
    error: str  # one line, with no path of this machine
    log: str
    lazy_name: str = ""  # the package did import, and this name of it did not load

    def repeats(self, other: "StepFailure") -> bool:
        """True if two failures have the same error, apart from what changes from one run or release to the next."""
        return _CHANGEABLE.sub("", self.error)[:90] == _CHANGEABLE.sub("", other.error)[:90]


class StepRunner:
    """Runs steps in one installed environment."""

    def __init__(self, prefix: Prefix, db: Database, versions: Mapping[str, str] = {}, folder: Path = Path()) -> None:
        """`versions` decide which of the database's checks run with an import. Commands run in `folder`."""
        self.prefix, self.db, self.versions, self.folder = prefix, db, versions, folder

    @property
    def installed(self) -> Mapping[str, Distribution]:
        return self.prefix.distributions

    def package_of(self, name: str) -> str:
        """The installed package that a name in a request stands for; empty if that has nothing to import."""
        framework = self.db.frameworks.get(name)
        builds = [need.name for _, need in framework.variants_within()] if framework else []
        return next(filter(self.modules, (self.db.from_conda(name), *builds)), "")

    def import_faults(self, names: Iterable[str], deadline: float) -> Iterator[tuple[Finding, StepFailure]]:
        """Each of these packages that does not import at all, though this machine has what it needs.

        The imports run as the result is read, so a caller that wants only the first fault pays for no more.
        """
        packages = filter(None, map(self.package_of, names))
        waiting = {Step(statement=f"import {', '.join(self.modules(package))}"): package for package in packages}
        while failure := self.run(list(waiting), (), deadline):
            package = waiting.pop(failure.step)
            if not self.is_the_machines(failure):
                reason = because("does-not-import", package, step=str(failure.step), error=failure.error)
                advice = because("install-again", package)
                yield (
                    Finding(id="import", subject=package, reason=reason, remedy=Replace(package), advice=advice),
                    failure,
                )

    def is_the_machines(self, failure: StepFailure) -> bool:
        """True if the machine is at fault: it lacks a GPU, a network, or a system library such as libGL."""
        if any(text in failure.error for text in _NO_NETWORK):
            return True
        if any(text in failure.log for text in _NO_GPU) and not detect().driver:
            return True
        if not (found := _SYSTEM_LIBRARY.search(failure.error)):
            return False
        root = self.db.frameworks[self.db.root]
        of_lock = self.db.library_of(found[1])[0] or found[1].startswith((f"lib{root.name}", *root.sonames))
        return not of_lock and not any(p.name == found[1] for one in self.installed.values() for p in one.libraries)

    def run(self, steps: Sequence[Step], excused: Collection[str], deadline: float) -> StepFailure | None:
        """Runs steps until one fails, and gives that failure. `excused` are lazily loaded names to pass over.

        All the imports share a process, since loading a framework takes seconds.
        """
        variables = self.prefix.isolated_activation() | {"MPLBACKEND": "agg"}
        imports = {step: self._code(step, excused) for step in steps if not step.command}
        if failure := self._run_code(imports, {}, variables, deadline):
            return failure
        for step in imports:
            check = self._own_check(step.package)
            if check and check.variables:  # it runs alone, so that its variables do not reach the other packages
                if failure := self._run_code({step: check.code}, check.variables, variables, deadline):
                    return failure
        for step in steps:
            if step.command and (failure := self.run_command(step, variables, deadline)):
                return failure
        return None

    def run_command(self, step: Step, variables: dict[str, str], deadline: float) -> StepFailure | None:
        """How a step's command fails in a shell with these variables."""
        with TemporaryDirectory() as folder:
            seconds = max(1, deadline - time.monotonic())
            ended = run_together([step.command], variables, Path(folder), seconds, cwd=self.folder)
        if ended.timed_out:
            return self._failure(step, ended.output, _TOO_SLOW)
        if ended.status:
            return self._failure(step, ended.output, ended.last_line or f"status {ended.status}")
        return None

    def _run_code(
        self, codes: Mapping[Step, str], own_variables: Mapping[str, str], variables: dict[str, str], deadline: float
    ) -> StepFailure | None:
        """Runs the code of each step in turn, in one process. `own_variables` are those of a check's row."""
        if not codes:
            return None
        steps = list(codes)
        parts = [f"print({_MARK + str(n)!r}, flush=True)\n{codes[step]}" for n, step in enumerate(steps)]
        check = general.as_check("\n".join(parts), max(1, round(deadline - time.monotonic())))
        ended, verdicts = run_check(replace(check, variables=own_variables), self.prefix.python, variables)
        verdict = next(iter(verdicts), {})
        if verdict.get("status") == "passed":
            return None
        started = re.findall(rf"{_MARK}(\d+)", ended.output)
        step = steps[int(started[-1])] if started else steps[0]
        said = verdict.get("cause") or verdict.get("detail") or ended.last_line or f"status {ended.status}"
        log = verdict.get("traceback") or ended.output
        return self._failure(step, log, _TOO_SLOW if ended.timed_out else said, verdict.get("name", ""))

    def _code(self, step: Step, excused: Collection[str]) -> str:
        """The Python for a step that is not a command."""
        if step.statement:
            return f"exec({step.statement!r}, {{}})"
        modules = self.modules(step.package)
        if step.package == self.db.root and modules:  # its thousands of parts were made together, and are not tried
            code = f"import {', '.join(modules)}"
        else:
            code = general.import_code(modules, self.db, excused)
        check = self._own_check(step.package)
        if check and not check.variables:
            code += f"\nexec({check.code!r}, dict(globals()))"
        return code

    def modules(self, package: str) -> list[str]:
        """The top-level modules of an installed package."""
        found = (one for one in self.installed.values() if self.db.canonical(one.name) == package)
        return next((one.modules for one in found), [])

    def _own_check(self, package: str) -> Check | None:
        """The database's check of the same name, if it takes one process and always runs to its end."""
        check = self.db.checks.get(package)
        if check is None or check.gpu or check.processes > 1 or re.search(r"\b(skip|launch)\(", check.code):
            return None
        return check if applies(check, self.versions, self.db) else None

    def _failure(self, step: Step, log: str, said: str, lazy_name: str = "") -> StepFailure:
        log = traceback.first_cause(log)
        error = re.sub(r" ?\([^()]*site-packages[^()]*\)", "", traceback.error_line(log) or said)
        error = re.sub(rf"{re.escape(str(self.prefix.path))}(\S*site-packages)?/?", "", error)
        return StepFailure(
            step=step, error=redact("".join(filter(str.isprintable, error)))[:240], log=log, lazy_name=lazy_name
        )
