"""Which project a module of a log belongs to, which release it was, and whether a command may name it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.database import Database
from envsolve.explain.history import ReleaseReader
from envsolve.explain.hits import is_extension
from envsolve.explain.log import Log
from envsolve.model.versions import ANY, parse

_VERSION = r"(?P<version>\d+(?:\.\d+){1,3}(?:(?:a|b|rc|\.post|\.dev)\d+)?)(?:(?![.\d]*\w)|\.tar\.|\.zip)"
# A version after one of these words is one that was asked for or replaced, and not the one that ran.
_NOT_INSTALLED = re.compile(r"(requires|ninstalling|ninstalled|installation:|pip3? install( -U)?) ['\"]?$")


@dataclass(frozen=True, kw_only=True)
class PrefixContents:
    """What is installed in the environment that the log comes from."""

    path: Path
    versions: Mapping[str, Version]  # by project
    projects: Mapping[str, str]  # the project of each top-level module that only one project has
    local: Collection[str] = ()  # the projects that were installed from a folder, a repository or an address


class Projects:
    """Anyone can publish a project under a module's name, so a name alone never puts a project into a command."""

    def __init__(self, log: Log, db: Database, prefix: PrefixContents | None, releases: ReleaseReader) -> None:
        self._log = log
        self._db = db
        self._prefix = prefix
        self._releases = releases
        self._files: dict[str, str] = {}

    def name_of(self, module: str, file: str = "") -> str:
        """What to call the project that has a module. Where nothing says, that is the module's own name.

        `file` is the path from site-packages at which the log shows the module. It is kept for `may_offer`.
        """
        top = module.partition(".")[0]
        providers = self._db.module_map.providers(module)
        if self._prefix and top in self._prefix.projects:
            name = self._prefix.projects[top]
        elif providers:
            name = next((one for one in providers[1:] if self.version_of(one)), providers[0])
        else:
            name = self._db.canonical(top)
        if file not in ("", f"{top}.py", f"{top}/__init__.py"):  # any namesake would have those
            self._files.setdefault(name, file)
        return name

    def is_known(self, name: str) -> bool:
        """Whether the environment, the database or an installer's output shows that an index has this project."""
        if not name:
            return False
        if self._prefix and name in self._prefix.versions:
            return name not in self._prefix.local
        if name in self._db.module_map.projects or any(row.package == name for row in self._db.definitions):
            return True
        if name in self._db.frameworks or is_extension(name, self._db):
            return True
        return re.search(rf"Collecting {_any_spelling(name)}(?![\w.-]|(\[\S*)? ?@)", self._log.text) is not None

    def may_offer(self, name: str) -> bool:
        """Whether a project is known, or the one of that name on the index has the very file that the log shows."""
        if self.is_known(name):
            return True
        if name not in self._files or (self._prefix and name in self._prefix.local):
            return False
        return self._releases.has_file(name, self._files[name], self.version_of(name))

    def has_namesake(self, top: str) -> bool:
        """Whether an index has a project of a module's name, though the well-known one is called otherwise."""
        providers, name = self._db.module_map.providers(top), self._db.canonical(top)
        if not providers or name in providers or (self._prefix and name not in self._prefix.versions):
            return False
        return bool(self._releases.published(name))

    def installed_version(self, name: str) -> Version | None:
        """A project's version in the environment that the user named."""
        return self._prefix.versions.get(name) if self._prefix else None

    def version_of(self, name: str) -> Version | None:
        """A project's version in the environment, or else the last one that the log gives it."""
        if self._prefix:
            return self.installed_version(name)
        pattern = rf"{_any_spelling(name)}(?:==|-| |[<>=!~][^ ]* in \S+ (?:\(from [^()]*\) )?\(){_VERSION}"
        for found in reversed(list(re.finditer(pattern, self._log.text))):
            before = self._log.text[max(0, found.start() - 20) : found.start()]
            if not re.search(r"[\w.-]$", before) and not _NOT_INSTALLED.search(before):
                return parse(found["version"])
        return None

    def up_to_installed(self, name: str) -> SpecifierSet:
        """A project's releases up to the one that ran; all of them, where that is not known."""
        version = self.version_of(name)
        return SpecifierSet(f"<={version.public}") if version else ANY

    def may_be_installed(self, name: str) -> bool:
        """False if the environment that the user named lacks a project."""
        return self._prefix is None or name in self._prefix.versions

    def pip_has(self, name: str, position: int) -> bool:
        """Whether the log shows pip finding or describing a project, or installing it before a position."""
        spelt = _any_spelling(name)
        if re.search(rf"Successfully installed (?:\S+-\d\S* ){{0,300}}{spelt}-\d", self._log.text[:position]):
            return True
        return re.search(rf"already satisfied: {spelt}(?![\w.-])|Name: {spelt} Version: ", self._log.text) is not None

    def label(self, name: str) -> str:
        """A project with its version, if that is known."""
        version = self.version_of(name)
        return f"{name} {version}" if version else name

    def specs_keeping(self, name: str) -> tuple[str, ...]:
        """A project at the release that failed, if a command may name it."""
        return (self.pinned(name),) if name and self.may_offer(name) else ()

    def pinned(self, name: str) -> str:
        """A spec for the release that failed, or the bare name where that is not known to be on an index."""
        version = self.version_of(name)
        if version is None or version.is_devrelease:
            return name
        return f"{name}=={version.public}"


def _any_spelling(name: str) -> str:
    return "(?i:" + "[-_.]".join(map(re.escape, name.split("-"))) + ")"
