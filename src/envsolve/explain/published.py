"""What the index has of a package that pip did not find, or had to build. That most often says why."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envsolve.database import Database
from envsolve.explain.command import LockChange
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import ReleaseReader
from envsolve.explain.projects import Projects
from envsolve.model.versions import spell
from envsolve.names import is_stdlib

if TYPE_CHECKING:
    from envsolve.sources.files import File

_SYSTEMS = {"linux": "Linux", "macosx": "macOS", "win": "Windows"}
_PLATFORM = re.compile(r"(?:many)?(linux|macosx|win)\w*?(x86_64|amd64|aarch64|arm64|universal2)")
_CPYTHON = re.compile(r"cp(\d)(\d+)")
_WITH_VERSION = re.compile(r"(.+?)-(\d+(?:-\d+)+)")
_CLOSE = 0.85  # how like a well-known project's name a misspelt one is


def with_published_files(
    found: Diagnosis, values: Mapping[str, str], projects: Projects, releases: ReleaseReader, db: Database
) -> Diagnosis:
    """A diagnosis of the value `wanted`, which pip did not find, or else of `package`, which it built."""
    if "wanted" in values:
        return _not_found(found, values["wanted"], values.get("bound", ""), releases, db)
    name = values.get("package", "")
    version = projects.version_of(name)
    if version is None or not projects.is_known(name):  # a local project may have a stranger's name
        return found
    release = [file for file in releases.published(name) or () if file.version == version]
    if not release:
        return found
    found = replace(found, summary=f"{found.summary} {_describe(name, release)}")
    if any(file.wheel for file in release):
        return found
    return replace(found, advice="Install what its build needs, or take another release or conda-forge's binary.")


def _not_found(found: Diagnosis, name: str, bound: str, releases: ReleaseReader, db: Database) -> Diagnosis:
    files = releases.published(name)
    if files is None:
        return found
    if not files:
        return _no_project(found, name, db)
    try:
        asked = SpecifierSet(bound)
    except InvalidSpecifier:
        return found
    versions = sorted({file.version for file in files if not file.yanked})
    if admitted := list(asked.filter(versions)):
        release = [file for file in files if file.version == admitted[-1]]
        return replace(found, summary=f"{found.summary} {_describe(name, release)}")
    summary = f"Your indexes have no {name}{spell(asked)} for any Python or platform."
    if versions:
        summary += f" Its releases there run from {versions[0]} to {versions[-1]}."
    change = found.change and replace(found.change, specs=(name,) if found.change.specs else ())
    advice = "Take one of those, or the index or repository that has this one."
    return replace(found, summary=summary, advice=advice, change=change)


def _no_project(found: Diagnosis, name: str, db: Database) -> Diagnosis:
    """People give pip the name of a module, or misspell that of a project."""
    found = replace(found, summary=f"Your indexes have no project called {name}.", change=None)
    module = name.replace("-", "_")
    if is_stdlib(module):
        return replace(found, advice=f"Leave it out: {module} comes with Python.")
    if repository := db.module_repositories.get(module):
        return replace(found, advice=f"Install it from its authors' repository, {repository}.")
    if pinned := _WITH_VERSION.fullmatch(name):
        return replace(found, advice=f"To ask for a release, write {pinned[1]}=={pinned[2].replace('-', '.')}.")
    known = sorted(db.module_map.projects - {name})
    providers = [*db.module_map.providers(module), *db.module_map.providers(module.upper())]
    meant = [one for one in providers if one != name] + get_close_matches(name, known, n=1, cutoff=_CLOSE)
    meant += [one for one in known if one.startswith(f"{name}-")]
    if meant:
        return replace(found, advice=f"You may mean {meant[0]}.", change=LockChange(specs=(meant[0],)))
    return replace(found, advice="Check its name. It may come from another index, from conda, or from a repository.")


def _describe(name: str, release: Sequence["File"]) -> str:
    """The Pythons and platforms that one release's files are for."""
    title, wheels = f"{name} {release[0].version}", [file for file in release if file.wheel]
    needs = next((file.requires_python for file in release if file.requires_python.isprintable()), "")
    if not wheels:
        return f"{title} has no wheel at all" + (f", and needs Python {needs}." if needs else ".")
    pythons = _pythons(wheels) or needs
    platforms = "any platform" if not all(file.native for file in wheels) else _platforms(wheels)
    parts = [f"for Python {pythons}" if pythons else "", f"on {platforms}" if platforms else ""]
    return " ".join(filter(None, [f"{title} has wheels", *parts])) + "."


def _pythons(wheels: Sequence["File"]) -> str:
    """Empty unless each wheel is for one particular Python."""
    tags = [tag for file in wheels for tag in file.tags]
    if any(tag.abi == "abi3" or tag.interpreter.startswith("py") for tag in tags):
        return ""
    found = (_CPYTHON.fullmatch(tag.interpreter) for tag in tags)
    return ", ".join(map(str, sorted({Version(f"{one[1]}.{one[2]}") for one in found if one})))


def _platforms(wheels: Sequence["File"]) -> str:
    machines = defaultdict(set)
    for tag in (tag for file in wheels for tag in file.tags):
        if found := _PLATFORM.fullmatch(tag.platform):
            machines[_SYSTEMS[found[1]]].add(found[2])
    return ", ".join(f"{system} ({', '.join(sorted(own))})" for system, own in sorted(machines.items()))
