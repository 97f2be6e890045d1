"""The causes in which Python found something of a package's name, and it is not that package as it was published."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.missing import MissingInLog
from envsolve.explain.projects import Projects
from envsolve.explain.sides import Sides
from envsolve.model.versions import spell


@dataclass
class WrongCopyDiagnoser:
    """Words each such cause for one error. NameDiagnoser decides which applies."""

    missing: MissingInLog
    sides: Sides
    projects: Projects

    def bare_folder(self) -> Diagnosis:
        """A folder with no `__init__.py` was imported in place of a known package."""
        module = self.missing.module
        return Diagnosis(
            id="hidden-package",
            kind="general",
            summary=f"Python took a folder called {module} that has no __init__.py for {self.sides.provider}: it is a "
            "checkout or a folder of your own, or what is left of a broken install.",
            advice=f"`python -c 'import {module}; print({module}.__path__)'` shows it. Run from another folder, or "
            f"install {self.sides.provider} again.",
        )

    def half_imported(self) -> Diagnosis | None:
        """A known package lacked a name since it was still being imported."""
        top, provider = self.missing.top, self.sides.provider
        if not self.projects.is_known(provider):
            return None
        return Diagnosis(
            id="half-imported",
            kind="general",
            summary=f"{provider} was used before its import had ended: a file of your own is called {top}.py or like a "
            "module that it needs, its files are of two releases or builds, or an earlier import of it failed.",
            advice=f"Rename such a file. Otherwise uninstall every build of {provider}, install one, and start Python "
            "afresh.",
        )

    def hidden(self) -> Diagnosis | None:
        """A file outside the environment was imported; None if the code may have meant that one."""
        top = self.missing.top
        is_named_like_it = self.missing.path.endswith(f"/{top}.py") and self.missing.circular
        is_meant = self.sides.user or self.missing.not_package or is_named_like_it
        if not self.projects.is_known(self.sides.provider) or not is_meant:
            return None
        return Diagnosis(
            id="hidden-package",
            kind="general",
            summary=f"A file or folder called {top}, outside the environment, is imported in place of "
            f"{self.sides.provider}.",
            advice="Rename it, or take its folder off PYTHONPATH. If it is a checkout of that project, update it.",
        )

    def in_other_checkout(self) -> Diagnosis | None:
        """The module lies in one checkout, and the code that wants a name of it lies outside that."""
        missing, top = self.missing, self.missing.top
        checkout = missing.path.rpartition(f"/{top}/")[0].removesuffix("/src")
        importer = missing.frames[0].path if missing.frames else ""
        is_absolute = importer.startswith("/") or importer[1:3] == ":/"
        if not checkout or not is_absolute or importer.startswith(f"{checkout}/") or missing.circular:
            return None
        return Diagnosis(
            id="unknown-module",
            kind="general",
            summary=f"{self.sides.uses}, and the checkout of {top} that Python found lacks it. Unless that is your own "
            "work, it is of another version than the code was written for.",
            advice=f"Check out the branch or commit of {top} that the code's instructions name, or that of its time.",
        )

    def other_copy(self, bound: SpecifierSet) -> Diagnosis:
        """A copy outside the environment lacks a name that the published releases within a bound have."""
        provider = self.sides.provider
        return Diagnosis(
            id="hidden-package",
            kind="general",
            summary=f"{self.sides.uses}, which {provider}{spell(bound)} has. The copy that was imported lies outside "
            "the environment, and lacks it: it is a checkout of another version, or a namesake of your own.",
            advice=f"Check out such a version, or take that folder off the path and install {provider}{spell(bound)}.",
        )


def namesake(top: str, provider: str, *, is_certain: bool) -> Diagnosis:
    """The project that has a module's name was installed in place of the well-known one."""
    summary = f"The installed {top} is not that of {provider}. Most often it comes from the unrelated project {top}."
    if not is_certain:
        summary = f"{provider} has this name, and the {top} that was imported lacks it. Most often that comes from the "
        summary += f"unrelated project {top}, or is a {top}.py of your own."
    return Diagnosis(
        id="namesake",
        kind="general",
        summary=summary,
        advice=f"Uninstall {top}, and install {provider}.",
        change=LockChange(specs=(provider,)),
    )
