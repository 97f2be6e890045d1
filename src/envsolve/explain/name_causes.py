"""Says why a module or a name is missing, and which of the two packages to move."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.specifiers import SpecifierSet

from envsolve.database import Database
from envsolve.database.changes import Change
from envsolve.explain.absences import AbsenceDiagnoser, namesake
from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import NameHistory, ReleaseReader, python_history, recorded_change
from envsolve.explain.missing import MissingInLog
from envsolve.explain.moves import moving, proving
from envsolve.explain.parties import being_imported
from envsolve.explain.plugins import between_plugin_and_host
from envsolve.explain.projects import Projects
from envsolve.explain.sides import Sides
from envsolve.model import PYTHON, TORCH
from envsolve.model.versions import ANY, admits, spell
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

    def _find(self) -> Diagnosis | None:
        missing = self.missing
        recorded = recorded_change(missing.dotted, self.db, present=missing.module if missing.name else "")
        if recorded and not self.sides.is_within_provider:
            return self._recorded(*recorded)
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
            return self._absent.not_installed()
        return self._in_package()

    def _in_package(self) -> Diagnosis | None:
        missing = self.missing
        is_generated = not missing.frames and _GENERATED.search(missing.module)
        if not missing.name and (self.sides.is_within_checkout or is_generated):
            return self._absent.not_in_checkout()
        return between_plugin_and_host(missing, self.db) or self._in_installed_package()

    def _in_installed_package(self) -> Diagnosis | None:
        missing = self.missing
        if missing.not_package or (missing.path and not self.sides.provider_file):
            return self._absent.hidden() or self._in_outside_copy()
        if missing.is_bare_folder and "." not in missing.module and self.projects.is_known(self.sides.provider):
            return self._absent.bare_folder()
        if self.sides.is_within_provider:
            return self._only_with_optional(self._installed_bound) or self._incomplete()
        if missing.circular:
            return self._absent.half_imported()
        if not (self.sides.user or self.sides.provider_is_installed):
            return self._in_unknown_project()
        return self._between_releases()

    def _in_outside_copy(self) -> Diagnosis | None:
        """A copy outside the environment lacks a name. It may be the user's own, unless some release has that."""
        if not self.projects.is_known(self.sides.provider):
            return self._absent.in_other_checkout()
        if self._history is None:
            return None
        return self._absent.other_copy(self._history.bound)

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

    # Causes for which it is known which releases have the name.

    def _recorded(self, change: Change, history: NameHistory) -> Diagnosis:
        found = self._from_history(change.package, history, uses=None)
        return replace(found, id=change.id or found.id, advice=f"{found.advice} {change.note}".strip())

    def _in_python(self) -> Diagnosis | None:
        history = python_history(self.missing.dotted)
        if history is None:
            return self._absent.not_in_this_python()
        found = self._from_history(PYTHON, history, uses=None)
        if row := self.db.modules.get(self.missing.top):
            found = replace(found, advice=f"{found.advice} Installing {row.package.name} also supplies it.")
        if history.removed is None:
            return replace(found, id="python-added-name")
        return replace(found, id="python-removed-name" if self.missing.name else "python-removed-module")

    def _between_releases(self) -> Diagnosis:
        provider, history = self.sides.provider, self._history
        if history is None:
            return self._without_history()
        installed = self.projects.installed_version(provider)
        if installed is None or admits(history.bound, installed):
            if optional := self._only_with_optional(history.bound):
                return optional
            if installed or not history.bound:  # so the release that ran is one that has the name
                return self._damaged()
        if not history.exact:
            return self._from_partial_history(history)
        return self._from_history(provider, history, self._history_of_use())

    @property
    def _installed_bound(self) -> SpecifierSet:
        """The provider's releases up to the installed one; or those that have the name, where that one is not known."""
        if version := self.projects.version_of(self.sides.provider):
            return SpecifierSet(f"<={version.public}")
        history = self._history
        return history.bound if history else ANY

    @cached_property
    def _history(self) -> NameHistory | None:
        missing = self.missing
        if not self.projects.may_offer(self.sides.provider):
            return None
        return self.releases.having(self.sides.provider, missing.dotted, missing.module, missing.imported_with_it)

    def _only_with_optional(self, bound: SpecifierSet) -> Diagnosis | None:
        """The cause, if the releases within a bound have the name only beside an optional package."""
        missing, provider = self.missing, self.sides.provider
        if not missing.name or not self.projects.may_offer(provider):
            return None
        module = self.releases.optional_need(provider, missing.module, missing.name, bound)
        needed = self.projects.name_of(module) if module else ""
        if not self.projects.is_known(needed):
            return None
        summary = f"{provider} has {missing.dotted} only where {needed} is installed and can be imported."
        advice = f"Install {needed}."
        if bound and not self.projects.version_of(provider) and not self.sides.is_within_provider:
            if needed == TORCH:  # it is seldom missing, so the release is the likelier fault
                return None
            summary += f" Or the installed {provider} is another release than {provider}{spell(bound)}, which has it."
            advice = f"Take {provider}{spell(bound)}, with {needed}."
        return Diagnosis(
            id="optional-name",
            kind="error",
            summary=summary,
            advice=advice,
            change=LockChange(specs=(*self.sides.user_specs(), provider + spell(bound), needed)),
        )

    def _history_of_use(self) -> NameHistory | None:
        frame = self.sides.user_frame
        if frame is None or not frame.is_importing or not self.sides.user_specs():
            return None
        return self.releases.using(
            self.sides.user, frame.module, self.missing.dotted, self.projects.version_of(self.sides.user)
        )

    def _from_history(self, project: str, history: NameHistory, uses: NameHistory | None) -> Diagnosis:
        """`history` is of the releases of `project` that have the name, and `uses` of the user's that use it."""
        title = "Python" if project == PYTHON else project
        version = self.projects.version_of(project)
        is_too_old = history.is_later_than(version)
        summary = f"{self.sides.uses}, which {title} {_what_changed(history)}"
        if version and not admits(history.bound, version):
            summary += f"; {title} {version} is installed"
        elif is_too_old:
            summary += f"; the installed {title} is older"
        other_way = self._older_user(uses) if is_too_old else self._newer_user(uses)
        if is_too_old and not version and project != PYTHON:
            other_way += ". If yours is that new already, it is damaged, or a file or checkout of its name hides it"
        return Diagnosis(
            id="added-name" if is_too_old else "removed-name",
            kind="error",
            summary=f"{summary}.",
            advice=f"Take {project}{spell(history.bound)}{other_way}.",
            change=moving(project, history.bound, self.sides.user, self.projects),
        )

    def _from_partial_history(self, history: NameHistory) -> Diagnosis:
        """Some releases are known to have the name, but not when it came or went."""
        provider = self.sides.provider
        spec = provider + spell(history.bound)
        is_too_old = history.is_later_than(self.projects.version_of(provider))
        advice = f"Take {spec}."
        if is_too_old and len(self.db.module_map.providers(self.missing.module)) > 1:
            advice += " Other projects write the same files: if several are installed, uninstall them all first."
        return Diagnosis(
            id="added-name" if is_too_old else "removed-name",
            kind="error",
            summary=f"{self.sides.uses}, which the installed {self.projects.label(provider)} lacks, and {spec} has.",
            advice=advice,
            change=moving(provider, history.bound, self.sides.user, self.projects),
        )

    def _older_user(self, uses: NameHistory | None) -> str:
        if not self.sides.user:
            return ""
        if uses is None:
            return f", or an older {self.sides.user}"
        if uses.added is None:
            return f": even the oldest {self.sides.user} needs it"
        return f", or {self.sides.user}<{uses.added}, which does not import it there"

    def _newer_user(self, uses: NameHistory | None) -> str:
        if not self.sides.user:
            return ", or change the code"
        if uses is None:
            return f", or a newer {self.sides.user}"
        if uses.removed is None:
            return f": even the newest {self.sides.user} needs it"
        return f", or {self.sides.user}>={uses.removed}, which no longer imports it there"

    # Causes for which that is not known, or is beside the point.

    def _without_history(self) -> Diagnosis:
        provider, user = self.sides.provider, self.sides.user
        keep_torch = provider != TORCH
        if user:
            return Diagnosis(
                id="removed-name",
                kind="general",
                summary=f"{self.sides.uses}, and the installed {self.projects.label(provider)} lacks it: "
                "the two are from different times.",
                advice=f"Take a {provider} from the time of your {user}. With {user} pinned, a lock dates {provider} "
                "to match.",
                change=proving(self.sides.user_specs(), keep_torch=keep_torch),
            )
        return Diagnosis(
            id="name-not-in-release",
            kind="general",
            summary=f"The installed {self.projects.label(provider)} has no {self.missing.dotted}: the code was "
            "written for another release of it.",
            advice=f"Install the {provider} that the code was written for. In the code's folder, --prove finds the "
            "newest that has what the code imports.",
            change=proving(self.sides.provider_specs(), keep_torch=keep_torch),
        )

    def _incomplete(self) -> Diagnosis:
        summary = (
            f"{self.sides.provider} cannot find its own {self.missing.dotted}: its compiled part was not built, or the "
            "files of two releases or two projects are mixed."
        )
        return self._reinstall(summary)

    def _damaged(self) -> Diagnosis:
        top = self.missing.top
        if not self.sides.provider_file and self.projects.has_namesake(top):
            return namesake(top, self.sides.provider, is_certain=False)
        summary = (
            f"{self.sides.uses}, which the published {self.projects.label(self.sides.provider)} has: the copy that "
            f"was imported is damaged, or is another one, such as a checkout or a {top}.py in the working folder."
        )
        if self.sides.provider_file and not self.projects.version_of(self.sides.provider):
            summary = f"{self.sides.uses}, which every {self.sides.provider} that was read on the index has: the "
            summary += "installed one is older than those, or is damaged."
        elif not self.projects.version_of(self.sides.provider):
            summary += " It may also be older than every wheel on the index."
        found = self._reinstall(summary)
        if not self.missing.is_attribute or self.missing.name.startswith("__"):
            return found
        first = f"If that is a submodule, `import {self.missing.dotted}` first: not every release does so by itself."
        return replace(found, advice=f"{first} Otherwise: {found.advice}")

    def _reinstall(self, summary: str) -> Diagnosis:
        specs = self.sides.provider_specs()
        return Diagnosis(
            id="incomplete-package",
            kind="general",
            summary=summary,
            advice=f"Uninstall {self.sides.provider}, delete what is left of its folder, and install it again.",
            change=LockChange(specs=(*specs, *self.sides.user_specs())) if specs else None,
        )


def _what_changed(history: NameHistory) -> str:
    if history.added and history.removed:
        return f"{history.added} added and {history.removed} removed"
    if history.removed:
        return f"{history.removed} removed"
    return f"{history.added} added"
