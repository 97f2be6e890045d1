"""Decides why a module or a name is missing: it is not installed, it is the wrong copy, or it is another release."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from envsolve.database import Database
from envsolve.explain.absences import AbsenceDiagnoser
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import ReleaseReader, python_history, recorded_change
from envsolve.explain.missing import MissingInLog
from envsolve.explain.parties import being_imported
from envsolve.explain.plugins import between_plugin_and_host
from envsolve.explain.projects import Projects
from envsolve.explain.release_causes import ReleaseDiagnoser
from envsolve.explain.sides import Sides
from envsolve.explain.wrong_copies import WrongCopyDiagnoser
from envsolve.model import PYTHON
from envsolve.model.versions import spell
from envsolve.names import is_stdlib

# What projects call their compiled modules.
_COMPILED = re.compile(r"(^|\.)(_C|_ext|_?\w+_(cuda|CUDA|cpp|cy|cython|c?ext)|cython_\w+|(cpu|gpu)_nms)$")
_GENERATED = re.compile(r"\.(_?version|\w+_pb2)$")  # and those that a build or protoc writes


@dataclass
class NameDiagnoser:
    """Works out the cause of one missing name."""

    missing: MissingInLog
    sides: Sides
    projects: Projects
    releases: ReleaseReader
    db: Database

    def diagnose(self) -> Diagnosis | None:
        """The cause; None if the fault lies within the user's own code, or nothing shows a package to be involved."""
        found = self._find()
        if found and self.missing.on_python_2 and found.id != "python-2-running":
            hint = "This ran on Python 2; `python3` has packages of its own."
            found = replace(found, advice=f"{found.advice} {hint}")
        is_own_code = bool(self.missing.frames) and not self.sides.user and not self.sides.is_within_provider
        is_optional = (
            self.missing.is_top_module and bool(self.missing.frames) and not being_imported(self.missing.frames)
        )
        return found and replace(found, in_packages=not (is_own_code or is_optional))

    @property
    def _absent(self) -> AbsenceDiagnoser:
        return AbsenceDiagnoser(self.missing, self.sides, self.projects, self.db)

    @property
    def _copies(self) -> WrongCopyDiagnoser:
        return WrongCopyDiagnoser(self.missing, self.sides, self.projects)

    @cached_property
    def _releases(self) -> ReleaseDiagnoser:
        return ReleaseDiagnoser(self.missing, self.sides, self.projects, self.releases, self.db)

    def _find(self) -> Diagnosis | None:
        missing = self.missing
        recorded = recorded_change(missing.dotted, self.db, present=missing.module if missing.name else "")
        if recorded and not self.sides.is_within_provider:
            return self._releases.recorded(*recorded)
        if is_stdlib(missing.module) and not missing.is_relative_import:
            return self._absent.not_in_python_2() if missing.on_python_2 else self._in_python()
        if missing.frames and missing.frames[0].command:
            return self._absent.stale_command()
        return self._in_module()

    def _in_module(self) -> Diagnosis | None:
        missing = self.missing
        if self.db.module_map.known_part(missing.dotted) == missing.dotted:
            return self._absent.not_installed()
        if _COMPILED.search(missing.dotted) and not missing.is_attribute:
            return self._absent.not_compiled()
        if self.sides.is_in_build and missing.top in self.db.own_module_names:
            return self._absent.not_in_source()
        if missing.is_top_module:
            return self._with_project_of_its_name(self._absent.not_installed())
        return self._in_package()

    def _with_project_of_its_name(self, found: Diagnosis | None) -> Diagnosis | None:
        """Most missing modules are on the index under their own name. That may be a stranger's, so it gets no lock."""
        module, provider = self.missing.module, self.sides.provider
        if found is None or found.id != "unknown-module" or found.kind == "warning":
            return found
        if not any(self.releases.has_file(provider, path, None) for path in (f"{module}/__init__.py", f"{module}.py")):
            return found
        return replace(
            found,
            summary=f"{found.summary} On the index, the project {provider} has a module of that name.",
            advice=f"If the code's instructions mean that project, and not a namesake, run `python -m pip install "
            f"{provider}` with that Python. If the module is a part of the same repository, run `pip install -e .` "
            "there.",
        )

    def _in_package(self) -> Diagnosis | None:
        missing = self.missing
        is_generated = not missing.frames and _GENERATED.search(missing.module)
        if not missing.name and (self.sides.is_within_checkout or is_generated):
            return self._absent.not_in_checkout()
        return between_plugin_and_host(missing, self.db) or self._in_installed_package()

    def _in_installed_package(self) -> Diagnosis | None:
        missing = self.missing
        if missing.not_package or (missing.path and not self.sides.provider_file):
            return self._copies.hidden() or self._in_outside_copy()
        if missing.is_bare_folder and "." not in missing.module and self.projects.is_known(self.sides.provider):
            return self._copies.bare_folder()
        if self.sides.is_within_provider:
            return self._releases.within_provider()
        if missing.circular:
            return self._copies.half_imported()
        if not (self.sides.user or self.sides.provider_is_installed):
            return self._in_unknown_project()
        return self._releases.between_releases()

    def _in_outside_copy(self) -> Diagnosis | None:
        """A copy outside the environment lacks a name. It may be the user's own, unless some release has that."""
        if not self.projects.is_known(self.sides.provider):
            return self._copies.in_other_checkout()
        if self._releases.history is None:
            return None
        return self._copies.other_copy(self._releases.history.bound)

    def _in_unknown_project(self) -> Diagnosis | None:
        """A project of the module's name may be a stranger's. So its releases give a bound, and no command."""
        missing, provider = self.missing, self.sides.provider
        found = self._absent.of_unknown_project()
        if found is None or found.id != "unknown-module" or missing.name.startswith("__"):
            return found
        history = self.releases.having(provider, missing.dotted, missing.module, missing.imported_with_it)
        if history is None or not history.bound:
            return found
        spec = provider + spell(history.bound)
        return replace(
            found,
            summary=f"{self.sides.uses}, which the installed {provider} lacks. On the index, {spec} has it.",
            advice=f"If `pip show {provider}` shows that project, take {spec}. One of that name may be a stranger's.",
        )

    def _in_python(self) -> Diagnosis | None:
        history = python_history(self.missing.dotted)
        if history is None:
            return self._absent.not_in_this_python()
        found = self._releases.from_history(PYTHON, history, uses=None)
        if row := self.db.modules.get(self.missing.top):
            found = replace(found, advice=f"{found.advice} Installing {row.package.name} also supplies it.")
        if history.removed is None:
            return replace(found, id="python-added-name")
        return replace(found, id="python-removed-name" if self.missing.name else "python-removed-module")
