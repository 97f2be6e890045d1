"""The causes in which an installed release lacks a name, and which of the two packages to move."""

from dataclasses import dataclass, replace
from functools import cached_property

from packaging.specifiers import SpecifierSet

from envsolve.database import Database
from envsolve.database.changes import Change
from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import NameHistory, ReleaseReader
from envsolve.explain.missing import MissingInLog
from envsolve.explain.moves import moving, proving
from envsolve.explain.optional import optional_need
from envsolve.explain.projects import Projects
from envsolve.explain.sides import Sides
from envsolve.explain.wrong_copies import namesake
from envsolve.model import PYTHON, TORCH
from envsolve.model.versions import ANY, admits, spell


@dataclass
class ReleaseDiagnoser:
    """Words each such cause for one error, from the releases that have the name."""

    missing: MissingInLog
    sides: Sides
    projects: Projects
    releases: ReleaseReader
    db: Database

    # Causes for which it is known which releases have the name.

    def recorded(self, change: Change, history: NameHistory) -> Diagnosis:
        """The database lists the change."""
        found = self.from_history(change.package, history, uses=None)
        return replace(found, id=change.id or found.id, advice=f"{found.advice} {change.note}".strip())

    def within_provider(self) -> Diagnosis:
        """A package misses a name of its own."""
        return self._only_with_optional(self._installed_bound) or self._incomplete()

    def between_releases(self) -> Diagnosis:
        """Another package, or the user's code, misses the name."""
        provider, history = self.sides.provider, self.history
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
        return self.from_history(provider, history, self._history_of_use())

    @property
    def _installed_bound(self) -> SpecifierSet:
        """The provider's releases up to the installed one; or those that have the name, where that one is not known."""
        if bound := self.projects.up_to_installed(self.sides.provider):
            return bound
        history = self.history
        return history.bound if history else ANY

    @cached_property
    def history(self) -> NameHistory | None:
        """The provider's releases that have the name."""
        missing = self.missing
        if not self.projects.may_offer(self.sides.provider):
            return None
        return self.releases.having(self.sides.provider, missing.dotted, missing.module, missing.imported_with_it)

    def _only_with_optional(self, bound: SpecifierSet) -> Diagnosis | None:
        """The cause, if the releases within a bound have the name only beside an optional package."""
        missing, provider = self.missing, self.sides.provider
        if not missing.name or not self.projects.may_offer(provider):
            return None
        module = optional_need(self.releases.source(provider, missing.module, bound), missing.name)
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

    def from_history(self, project: str, history: NameHistory, uses: NameHistory | None) -> Diagnosis:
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
