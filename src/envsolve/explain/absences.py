"""The causes of a missing module that no other release would mend: it is not installed, or not built."""

from dataclasses import dataclass

from envsolve.database import Database
from envsolve.database.signatures import Kind
from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.missing import MissingInLog
from envsolve.explain.moves import proving
from envsolve.explain.projects import Projects
from envsolve.explain.sides import Sides
from envsolve.names import pythons_with


@dataclass
class AbsenceDiagnoser:
    """Words each such cause for one error. NameDiagnoser decides which applies."""

    missing: MissingInLog
    sides: Sides
    projects: Projects
    db: Database

    def not_installed(self) -> Diagnosis | None:
        """The top module is missing."""
        module, provider = self.missing.dotted, self.sides.provider
        is_known = self.projects.is_known(provider)
        if self.projects.pip_has(provider, self.missing.start) and not self.sides.is_in_build:
            return self._installed_elsewhere()
        if repository := self.db.module_repositories.get(module):
            return self._from_repository(repository)
        if not self.sides.user and not is_known:
            return self.of_unknown_project()
        advice = f"Install {provider}." if is_known else "Install the package that has it."
        if self.sides.is_in_build:
            advice += " A build sees it only under pip's --no-build-isolation."
        elif self.sides.user:
            advice += f" {self.sides.user} does not declare it, or only under an extra."
        elif self.missing.frames:
            advice += " In a repository, envsolve init locks all that its code needs."
        change = (
            LockChange(specs=(*self.sides.user_specs(), provider)) if is_known else proving(self.sides.user_specs())
        )
        return Diagnosis(
            id="missing-module",
            kind=self._kind_of_absence,
            summary=f"{self.sides.user or 'This code'} imports {module}, which is not installed for the Python that "
            "ran it.",
            advice=advice,
            change=change,
        )

    def _from_repository(self, repository: str) -> Diagnosis:
        return Diagnosis(
            id="missing-repository",
            kind=self._kind_of_absence,
            summary=f"{self.sides.user or 'This code'} imports {self.missing.dotted}, which is not installed for the "
            f"Python that ran it. Its authors give it out in the repository {repository}.",
            advice="Install it from there, or from the copy that came with this code. A project of that name on an "
            "index may be a stranger's.",
        )

    def _not_from_repository(self, top: str, repository: str) -> Diagnosis:
        found = "a namesake from an index, or another version or fork"
        if self.missing.is_bare_folder:
            found = "only a folder of that name, such as the root of a checkout that was never installed"
        return Diagnosis(
            id="missing-repository",
            kind=self._kind_of_absence,
            summary=f"This code uses {self.missing.dotted}, and the {top} that Python found lacks it. That is {found}.",
            advice=f"Uninstall any other {top}, and install the copy that came with this code, or else that of the "
            f"repository {repository}.",
        )

    def stale_command(self) -> Diagnosis:
        """The script that an installer wrote does not find the function that it was written to start."""
        return Diagnosis(
            id="stale-command",
            kind="general",
            summary=f"The command {self.missing.frames[0].command} starts {self.missing.dotted}, which its Python "
            "lacks. Most often the command is left from another Python or release, or its editable checkout was moved.",
            advice="Install its package again with `python -m pip`, in the environment that you use. If it then fails "
            "in the same way, that release lacks the module: take another.",
        )

    def not_in_this_python(self) -> Diagnosis | None:
        """A module of the standard library is missing, though every release of Python has it."""
        if self.missing.name or not pythons_with(self.missing.module):
            return None
        return Diagnosis(
            id="incomplete-python",
            kind=self._kind_of_absence,
            summary=f"This Python lacks {self.missing.module}, which is a part of its standard library. Some systems "
            "leave parts out, and PYTHONHOME or a file of your own can hide it.",
            advice="Install the system's package for it, such as python3-tk or python3-venv, or take conda-forge's "
            "Python.",
        )

    def not_in_python_2(self) -> Diagnosis:
        return Diagnosis(
            id="python-2-running",
            kind=self._kind_of_absence,
            summary=f"This ran on Python 2, and the code imports {self.missing.dotted} from the standard library of "
            "Python 3.",
            advice="Run it with Python 3, and install its packages there.",
        )

    def _installed_elsewhere(self) -> Diagnosis:
        provider = self.sides.provider
        summary = f"pip has {provider}, and Python does not find it. Most often the two belong to different "
        summary += "environments."
        if provider not in self.db.module_map.projects:
            summary += " Or that project has no such module: it is a namesake, or a faulty release."
        return Diagnosis(
            id="other-pip",
            kind=self._kind_of_absence,
            summary=summary,
            advice="Install with `python -m pip`, using the very Python that runs the code.",
        )

    def of_unknown_project(self) -> Diagnosis | None:
        """The user's own code uses a module that the database does not list, so no command can name it."""
        missing, top = self.missing, self.missing.top
        if repository := self.db.module_repositories.get(top):
            return self._not_from_repository(top, repository)
        if missing.is_bare_folder:
            return None
        if top in self.db.own_module_names:
            return None if missing.name else self._own_module(top)
        if any(f"/{top}/" in f"/{frame.path}" for frame in missing.frames):
            return self._not_on_path() if missing.is_top_module else self.not_in_checkout(may_be_bypassed=True)
        summary = f"This code imports {top}, which is not installed for the Python that ran it."
        advice = (
            "If it is a part of the same repository, fetch the submodules and run `pip install -e .` there. If not, "
            "the project's instructions say which package has it; one of the same name may be a stranger's."
        )
        if not missing.is_top_module:
            summary = f"This code uses {missing.dotted}, and the {top} that Python found lacks it. Unless that is your "
            summary += "own module, it is another release than the code was written for, incomplete, or a namesake."
            advice = f"`python -c 'import {top}; print({top})'` shows which was found. Install the right one."
        return Diagnosis(id="unknown-module", kind=self._kind_of_absence, summary=summary, advice=advice)

    @property
    def _kind_of_absence(self) -> Kind:
        """Programs also say "No module named" of what they can do without, and then seldom name the exception."""
        if self.missing.frames:
            return "general"
        return "fallback" if self.missing.names_exception or self.missing.name else "warning"

    def _own_module(self, top: str) -> Diagnosis:
        return Diagnosis(
            id="not-on-path",
            kind=self._kind_of_absence,
            summary=f"Python does not find {self.missing.module}. {top} is a usual name for a repository's own folder: "
            "that is not on the path, a namesake comes first, or the checkout is of another version.",
            advice=f"Run from the repository's root, with that on PYTHONPATH. Do not `pip install {top}`.",
        )

    def _not_on_path(self) -> Diagnosis:
        module = self.missing.module
        return Diagnosis(
            id="not-on-path",
            kind="general",
            summary=f"This code lies in the folder {module} and imports it as a package, but it is not installed.",
            advice=f"Run `pip install -e .` in its repository, or put the folder above {module} on PYTHONPATH.",
        )

    def not_in_checkout(self, *, may_be_bypassed: bool = False) -> Diagnosis | None:
        """A checkout lacks a module of its own. A missing name there is the code's own fault.

        `may_be_bypassed` is true if nothing shows that the package was imported from the checkout.
        """
        if self.missing.name:
            return None
        summary = f"This checkout lacks its own module {self.missing.module}. Unless the name is wrong, that is a "
        summary += "compiled or generated part which was never built, or a submodule which was not fetched."
        if may_be_bypassed:
            summary += " Or an installed copy of another release was imported in place of the checkout."
        return Diagnosis(
            id="not-compiled",
            kind=self._kind_of_absence,
            summary=summary,
            advice="Fetch the submodules, and run `pip install -e .` in the folder of its setup.py. If the package is "
            "installed already, the checkout hides it: run from another folder.",
        )

    def not_in_source(self) -> Diagnosis:
        """A build script does not find a module that lies beside it in the repository."""
        return Diagnosis(
            id="not-on-path",
            kind=self._kind_of_absence,
            summary=f"The build script of {self.sides.user or 'this package'} imports its own {self.missing.module}, "
            "and does not find it: the sdist lacks it, or the build's path does.",
            advice="Build it from a checkout of its repository, with pip's --no-build-isolation.",
        )

    def not_compiled(self) -> Diagnosis:
        """The missing module is named as compiled ones are."""
        provider = self.sides.provider if self.sides.provider_is_installed or self.sides.is_within_provider else ""
        specs = self.sides.provider_specs() if provider else ()
        return Diagnosis(
            id="not-compiled",
            kind=self._kind_of_absence,
            summary=f"The compiled module {self.missing.dotted} is missing: it was never built, or was built for "
            "another Python, or a folder of sources hides the installed package.",
            advice=f"Install a binary of {provider or 'its package'}, or build it with `pip install "
            "--no-build-isolation .` in the folder of its setup.py. Then run from another folder.",
            change=LockChange(specs=specs) if specs else None,
        )
