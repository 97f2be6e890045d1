"""Imports an environment's packages, and works out which packages each failure lies between."""

import re
import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.utils import canonicalize_name

from envsolve.environment.prefix import Distribution, Prefix
from envsolve.explain import traceback
from envsolve.explain.log import Log
from envsolve.explain.missing import find_missing_names
from envsolve.model import PYTHON, Reason, because
from envsolve.names import MissingName, Site, find_missing, installed_site, is_stdlib, module_at
from envsolve.verify.imports import Step, StepFailure, StepRunner
from envsolve.workflows.repair.failed_import import Absent, FailedImport
from envsolve.workflows.repair.functions import missing_in_functions, was_removed
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.selection import ReleaseSelection, installed_at

SECONDS = 900  # for one process's imports
MOST_SUSPECTS = 5
_NOT_FOR_USERS = re.compile(r"_|(conftest|setup|tests?|testing|examples?|benchmarks?|contrib|experimental)$")


@dataclass
class Imported:
    """What importing an environment showed."""

    faults: list[FailedImport] = field(default_factory=list)
    failing: set[str] = field(default_factory=set)  # statements
    oddities: list[Reason] = field(default_factory=list)


class ImportCheck:
    """Imports each package, and each module in which the names reader finds a name missing.

    The reader sees what a lazy package leaves unloaded, and every missing name where an import stops at the first.
    It can be wrong, so what it finds counts only if the module really fails to import.
    """

    def __init__(self, prefix: Prefix, selection: ReleaseSelection, judge: Judge) -> None:
        """`prefix` holds `selection`. It is the judge's environment, or a copy of that in which changes are tried."""
        self.prefix, self.selection, self.judge, self.db = prefix, selection, judge, judge.db
        self.runner = StepRunner(prefix, judge.db)

    def run(self) -> Imported:
        """The faults, each once though it may stop many imports."""
        if not self.prefix.sites:
            return Imported()
        others = {f"import {module_at(missing.use.path)}": missing.user for missing in self._missing_names}
        own = {}
        for name, modules in self._modules.items():
            main = [module for module in modules if self._is_main(module, name)] or modules
            others |= {f"import {module}": name for module in modules if module not in main}
            if main:
                own[f"import {', '.join(main)}"] = name
        packages = others | own
        result, faults = Imported(), dict[Hashable, FailedImport]()
        for failure in self._failures([*own, *(statement for statement in others if statement not in own)]):
            statement = failure.step.statement
            fault = self._fault(failure, packages[statement])
            if self.runner.is_the_machines(failure):
                result.oddities.append(because("repair-machine-lacks", step=statement, error=failure.error))
            elif not self._wants_an_optional_package(fault, is_main=statement in own):
                result.failing.add(statement)
                for found in (fault, *self._read_faults(failure)):
                    faults.setdefault(found.identity, found)
        for fault in self._faults_in_functions():
            if faults.setdefault(fault.identity, fault) is fault:
                result.failing.add(fault.failure.step.statement)
        result.faults = list(faults.values())
        return result

    def failure_of(self, statement: str) -> StepFailure | None:
        """How one statement fails in a process of its own."""
        return self.runner.run([Step(statement=statement)], (), time.monotonic() + SECONDS)

    def _failures(self, statements: list[str]) -> Iterator[StepFailure]:
        """The imports share a process. A failure there may be due to an earlier import, so it is tried alone too."""
        steps, confirmed = [Step(statement=statement) for statement in statements], set()
        while failure := self.runner.run(steps, (), time.monotonic() + SECONDS):
            place = steps.index(failure.step)
            steps = steps[place + 1 :]
            is_known = place == 0 or failure.error in confirmed
            if alone := failure if is_known else self.failure_of(failure.step.statement):
                confirmed.add(alone.error)
                yield alone

    @cached_property
    def _site(self) -> Site:
        assert self.prefix.python_version
        site = installed_site(self.prefix.sites[0], self.prefix.python_version)
        for name, release in site.releases.items():
            if member := self.selection.find(name):
                release.readings = self.judge.catalog.readings.setdefault((member.key, member.version), {})
        return site

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """What a user of each package imports. Installers come last, since they change how others are imported."""
        unlisted, modules = self._site.releases["?"].top_modules, {}
        eggs = (member.installed for member in self.selection if isinstance(member.installed, Distribution))
        known = {egg.name: egg for egg in eggs if egg.info.suffix != ".dist-info"} | self.prefix.distributions
        for name in sorted(known, key=lambda name: (self.judge.is_installer(name), name)):
            listed = [module for module in known[name].modules if self._can_be_imported(module, known[name])]
            modules[name] = listed or [top for top in unlisted if canonicalize_name(top) == name]
        return modules

    def _is_main(self, module: str, package: str) -> bool:
        """Beside the module that it is known by, a wheel may have strays, such as its authors' linter plug-ins."""
        return package.startswith(canonicalize_name(module)) or package in self.db.module_map.providers(module)

    def _can_be_imported(self, module: str, distribution: Distribution) -> bool:
        """With no list of files, a package's modules come from its top_level.txt, which may name any folder."""
        parts = module.split(".")
        lies_elsewhere = distribution.editable or distribution.info.parent not in self.prefix.sites
        return all(map(str.isidentifier, parts)) and (lies_elsewhere or bool(self._site.providers(parts[0])))

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        graph = self.judge.providers(self.selection)
        return {user.name: [member.name for member in providers] for user, providers in graph.items()}

    @cached_property
    def _named(self) -> list[str]:
        """The packages that the user installed by name. Frameworks have too much code to read, and test their own."""
        named = {member.name for member in self.selection if self.judge.is_named(member)} & self._site.releases.keys()
        return [name for name in sorted(named) if name not in self.db.frameworks]

    @cached_property
    def _missing_names(self) -> list[MissingName]:
        """What the public modules of the named packages will miss in the packages that they need."""
        modules = [module for name in self._named for module in self._public_modules(name)]
        found = find_missing(self._site, modules, follow=self._named)
        return [one for one in found if one.provider == PYTHON or one.provider in self._declared(one.user)]

    def _declared(self, name: str) -> list[str]:
        """What a package needs, whether that is installed or not."""
        own = self.prefix.distributions.get(name)
        always = [need.name for need in own.requirements if need.marker is None] if own else []
        return list(dict.fromkeys([*self._providers.get(name, ()), *always]))

    def _public_modules(self, name: str) -> Iterator[str]:
        for module, path in self._site.releases[name].files.items():
            parent, _, child = module.rpartition(".")
            is_child = parent in self._modules.get(name, ()) and not _NOT_FOR_USERS.match(child)
            if path and (is_child or module in self._modules.get(name, ())):
                yield module

    def _wants_an_optional_package(self, fault: FailedImport, *, is_main: bool) -> bool:
        """A plug-in, or a part of a package, may import what it does not declare. No package that works calls it."""
        if fault.absent is None or self.selection.find(fault.absent.provider) or is_stdlib(fault.absent.module):
            return False
        if fault.absent.provider in self._declared(fault.user):
            return False
        row = self.db.modules.get(fault.absent.name)
        is_needed = any(fault.package in providers for providers in self._providers.values())
        return not (row and row.undeclared) and (is_needed or not is_main)

    def _read_faults(self, failure: StepFailure) -> Iterator[FailedImport]:
        for missing in self._missing_names:
            if failure.step.statement == f"import {module_at(missing.use.path)}" and missing.provider != PYTHON:
                yield self._of_missing(missing, failure)

    def _faults_in_functions(self) -> Iterator[FailedImport]:
        """The names that only a call would miss. Importing the name itself confirms that it is not there."""
        packages = {name: self._declared(name) for name in self._named}
        found = {}
        for missing in missing_in_functions(self._site, packages):
            user, provider = self.selection.find(missing.user), self.selection.find(missing.provider)
            if user and provider and was_removed(missing, user, provider, self.judge.catalog):
                found["from {} import {}".format(*missing.missing.rsplit(".", 1))] = missing
        for failure in self._failures(list(found)):
            yield self._of_missing(found[failure.step.statement], failure, in_function=True)

    def _of_missing(self, missing: MissingName, failure: StepFailure, *, in_function: bool = False) -> FailedImport:
        module = min(missing.missing, missing.use.module, key=len)
        absent = Absent(missing.missing, module, missing.provider, module_at(missing.use.path), in_function)
        suspects = {name: self.selection.find(name) for name in (missing.provider, missing.user)}
        return FailedImport(failure=failure, package=missing.user, user=missing.user, suspects=suspects, absent=absent)

    def _fault(self, failure: StepFailure, package: str) -> FailedImport:
        frames = [module_at(path) for path in traceback.frames(failure.log)]
        absent = self.absent(failure)
        provider = absent.provider if absent else ""
        # The innermost frame may be the provider's own `__getattr__`.
        frames = [module for module in frames if self.owner(module) not in ("", provider)] or frames
        passed = [name for name in dict.fromkeys([*map(self.owner, frames), package]) if name]
        user = passed[0]
        if absent is None or user == provider:
            names = self._suspects(failure, passed)
            absent = None
        else:
            absent = replace(absent, user_module=next(iter(frames), ""))
            names = [provider, user] if provider else [*self._lacking(user), user]
        suspects = {name: self.selection.find(name) for name in names}
        return FailedImport(failure=failure, package=package, user=user, suspects=suspects, absent=absent)

    def absent(self, failure: StepFailure) -> Absent | None:
        """The name that the error finds missing, with the package that has its module or is known to."""
        missing = next(iter(find_missing_names(Log(failure.error))), None)
        if missing is None or missing.circular:
            return None
        provider = self.owner(missing.module)
        if not provider and (known := self.db.module_map.requirement(missing.module)):
            provider = known.name
        return Absent(missing.dotted, missing.module, provider, "")

    def _lacking(self, user: str) -> list[str]:
        return [name for name in self._declared(user) if self.selection.find(name) is None]

    def _suspects(self, failure: StepFailure, passed: list[str]) -> list[str]:
        """Unmet requirements, those that the error names, the one whose code failed, its caller, and what they need."""
        words = map(canonicalize_name, re.findall(r"[A-Za-z][\w-]+", "\n".join(failure.log.splitlines()[-20:])))
        needs = [name for user in passed[:2] for name in self._declared(user) if self.selection.find(name)]
        in_error = [canonicalize_name(word) for word in re.findall(r"[A-Za-z][\w-]+", failure.error)]
        named = [word for word in (*in_error, *words) if word in needs and word not in passed]
        latest_first = sorted(needs, key=lambda name: -self._installed_at(name))
        present = [name for name in (*named[:2], *passed[:2], *latest_first) if self.selection.find(name)]
        users = filter(None, map(self.selection.find, passed))
        unmet = [need.parties[0] for user in users for need in self.judge.unmet_needs(user, self.selection)]
        names = dict.fromkeys([*unmet, *present])
        return [name for name in names if not name.startswith("conda::")][:MOST_SUSPECTS]

    def _installed_at(self, name: str) -> float:
        own = self.prefix.distributions.get(name)
        return installed_at(own) if own else 0

    def owner(self, module: str) -> str:
        """The package that has a module, or else the nearest package above it."""
        while module:
            owner = self._site.owner(module)
            if owner and owner != "?":
                return owner
            if named := self._by_module.get(module):
                return named
            module = module.rpartition(".")[0]
        return ""

    @cached_property
    def _by_module(self) -> Mapping[str, str]:
        """For the packages whose files no RECORD lists in site-packages, such as editable ones."""
        return {module: name for name, modules in self._modules.items() for module in modules}
