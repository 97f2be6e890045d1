"""Finds the names that will be missing once a solution is installed.

Reading every package would take minutes. So the walk starts from the project's code and from what was asked for, and
goes deep only into a release that is of another time than its neighbours or its Python.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from packaging.utils import canonicalize_name

from envsolve.builds.metadata import parsed
from envsolve.model import PYTHON
from envsolve.names import OWN_CODE, MissingName, ReleaseModules, Site, Use, When, is_stdlib, public_modules
from envsolve.names.linking import ImportWalk, public_parts
from envsolve.solve.loop.amendments import Place, Tentative
from envsolve.solve.reviews.lockstep import optional_parts
from envsolve.solve.reviews.names.locked_code import LockedCode
from envsolve.sources.http import in_parallel
from envsolve.sources.index import Index
from envsolve.sources.metadata import top_modules
from envsolve.sources.names import READINGS, may_change

# How many modules of one package are read.
DEEP = 1200  # it was asked for, and is of another time; or it lies on the way to a missing name
SHALLOW = 60
PARTS = 200  # of the parts of a package that its first import leaves out
FEW = 12  # a first import that reads no more modules than this leaves the package's parts to its users
# The gap between two releases from which they count as of different times.
ASKED_GAP = timedelta(60)
DEPENDENCY_GAP = timedelta(365)
TOOL_GAP = timedelta(3 * 365)

_own_uses: WeakKeyDictionary[Index, dict[str, list[Use]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class NameFindings:
    missing: list[MissingName]
    working: list[Use]  # the uses that a move must not break; empty if nothing is missing
    is_complete: bool  # every package was listed, so a module that none has is surely absent


class NameSearch:
    """One search of a solution's code."""

    def __init__(self, code: LockedCode) -> None:
        self.code, self.problem, self.solution, self.db = code, code.problem, code.solution, code.db
        self._listed: dict[str, ReleaseModules | None] = {}
        self._modules_read: dict[str, int] = {}  # of each package, in the last walk

    def findings(self) -> NameFindings:
        """Cached by all that it depends on, so a warm lock reads nothing."""
        cache = self.problem.context.index.cache
        packages = [[name, file.sha256 or file.url] for name, file in self.code.files.items()]
        packages += [[name, package.url] for name, package in self.code.conda.items()]
        key = json.dumps([READINGS, str(self.code.python), sorted(packages), self._asked, self._own_uses])
        if stored := cache.get("missing-names", key):
            return _from_json(stored)
        found = self._find()
        is_offline = self.problem.context.index.settings.offline  # then files that are not cached have gone unread
        if not is_offline and not self.code.reader.refused and not any(map(may_change, self.code.files.values())):
            cache.put("missing-names", key, _to_json(found))
        return found

    @cached_property
    def _own_uses(self) -> list[Use]:
        manifest, index = self.problem.request.arguments.manifest, self.problem.context.index
        if not manifest:
            return []
        known = _own_uses.setdefault(index, {})
        if manifest not in known:
            from envsolve.solve.own_code import own_uses  # slow to import, and only a project needs it

            known[manifest] = own_uses(Path(manifest).parent, index.cache)
        return known[manifest]

    @cached_property
    def _asked(self) -> list[str]:
        """The packages that the request names, and those that were supplied for an import.

        The framework was made and tested as a whole, and has thousands of modules, so it is not among them.
        """
        changes = (change for made in self.problem.made(Tentative) for change in made.changes)
        supplied = (change.name for change in changes if isinstance(change, Place))
        names = {*map(self.db.from_conda, self.problem.request.wanted), *supplied}
        return sorted(name for name in names if name in self.code and name != self.db.root)

    def _find(self) -> NameFindings:
        self.problem.context.progress("Reading the names that the packages import")
        limits = self._direct_limits()
        # An old dependency is first imported by itself. Only if that fails is the way to it followed.
        old = [name for name in self.solution.wheels if name not in limits and self._is_at_risk(name)]
        found = self._walk([*self._asked, *old], limits | dict.fromkeys(old, SHALLOW))
        if old and found.missing:
            failing = {one.user for one in found.missing}.intersection(old)
            way = {other for name in failing for other in (name, *self.solution.above(name))} - {self.db.root}
            alone, found = found, self._walk(self._asked, limits | dict.fromkeys(way, DEEP))
            if not found.missing:  # a function may still import it, and such a module is cheap to supply
                owed = [one for one in alone.missing if not one.provider and self._once_came_with_python(one)]
                found = replace(alone, missing=[replace(one, is_reached=False) for one in owed])
        if found.missing:
            return found
        return self._walk_parts(self._with_unread_parts(limits))

    def _with_unread_parts(self, limits: Mapping[str, int]) -> list[str]:
        """The asked-for wheels of another time whose first import loads next to nothing of them."""
        asked = (name for name in self._asked if name in self.solution.wheels and limits[name] == DEEP)
        return [name for name in asked if self._listed.get(name) and self._modules_read[name] <= FEW]

    def _walk_parts(self, packages: list[str]) -> NameFindings:
        """A part may be for users who have some optional package, so only what its package is owed counts."""
        releases = self._site().releases
        parts = [part for name in packages for part in public_parts(name, releases[name])]
        walk, unresolved = self._run(parts, dict.fromkeys(packages, PARTS), ())
        missing = [replace(one, is_reached=False) for one in unresolved if self._is_owed(one)]
        return NameFindings(missing, list(walk.working.values()) if missing else [], is_complete=False)

    def _is_owed(self, missing: MissingName) -> bool:
        """True for a name of a package that the user requires, or for a module that every environment once had."""
        if not missing.provider:
            return self._once_came_with_python(missing)
        return any(need.name == missing.provider for need in self.solution.wheels[missing.user].requires)

    def _site(self) -> Site:
        return Site({name: modules for name, modules in self._listed.items() if modules}, self.code.python)

    def _direct_limits(self) -> dict[str, int]:
        """How many modules to read of each package that was asked for, or that the project's code imports."""
        imported = self._likely_providers(self._own_uses)
        direct = [name for name in (*self._asked, *imported) if name != self.db.root]
        return {name: DEEP if self._is_of_another_time(name, ASKED_GAP) else SHALLOW for name in direct}

    def _walk(self, entries: list[str], limits: Mapping[str, int]) -> NameFindings:
        """Before a name counts as missing, the files of every package that may have it are listed."""
        self._list(limits)
        modules = _entry_modules(self._site(), entries)
        while True:
            walk, unresolved = self._run(modules, limits, self._own_uses)
            self._modules_read = {name: limit - walk.left[name] for name, limit in limits.items()}
            missing = list(filter(self._matters, unresolved))
            if not missing:
                return NameFindings([], [], is_complete=False)
            if not self._list([*self.code.files, *self._conda_providers(missing)]):
                return NameFindings(missing, list(walk.working.values()), self._is_complete())

    def _run(
        self, modules: list[str], limits: Mapping[str, int], own_uses: Sequence[Use]
    ) -> tuple[ImportWalk, list[MissingName]]:
        """Walks again for as long as some import seems to lead to a package whose files are not listed yet."""
        while True:
            walk = ImportWalk(self._site(), limits, in_parallel)
            unresolved = walk.run(modules, own_uses)
            uses = [*(one.use for one in unresolved), *walk.stood_in_for]
            if not self._list(self._likely_providers(uses)):
                return walk, unresolved

    def _is_complete(self) -> bool:
        return not self.problem.mixed and all(release and release.complete for release in self._listed.values())

    def _matters(self, missing: MissingName) -> bool:
        """Which packages a project needs is for its manifest to say, apart from those that used to come with Python."""
        if missing.user != OWN_CODE or missing.provider:
            return True
        return self._once_came_with_python(missing)

    def _once_came_with_python(self, missing: MissingName) -> bool:
        row = self.db.modules.get(missing.use.top)
        return bool(row and row.package.specifier)

    def _list(self, names: Iterable[str]) -> bool:
        """Reads the file lists of these packages. False if all had been read."""
        fresh = [name for name in dict.fromkeys(names) if name not in self._listed]
        files = {name: file for name, file in zip(fresh, in_parallel(self.code.file, fresh), strict=True) if file}
        self._listed |= dict.fromkeys(fresh)
        self._listed |= zip(files, self.code.reader.modules_of_all(files.values()), strict=True)
        return bool(fresh)

    def _likely_providers(self, uses: Iterable[Use]) -> list[str]:
        """A guess at the locked packages that some uses lead to; their file lists decide."""
        names: set[str] = set()
        for use in uses:
            if not is_stdlib(use.top) or use.top in self.db.modules:
                names.update([canonicalize_name(use.top), *self.db.module_map.providers(use.name)])
        return sorted(name for name in names if name in self.code)

    def _conda_providers(self, missing: Iterable[MissingName]) -> list[str]:
        """The conda packages that have a module which seems absent. Their own file lists cost less than their twins."""
        absent = {one.use.top for one in missing if one.provider in ("", PYTHON)}
        context = self.problem.context
        if not absent or context.index.settings.offline:
            return []

        def has_one(name: str) -> bool:
            assert context.conda
            package = self.code.conda[name]
            return not absent.isdisjoint(top_modules(context.index, package, context.conda.fetchable(package.url)))

        unlisted = [name for name in self.code.conda if name not in self._listed]
        return list(compress(unlisted, in_parallel(has_one, unlisted)))

    def _is_at_risk(self, name: str) -> bool:
        """Whether a dependency is of another time, or leaves a part of itself to an extra."""
        users = self.solution.above(name) - {self.db.root}
        is_used = name in self.code and name != self.db.root and not users.isdisjoint(self._asked)
        if not is_used:
            return False
        lacks_a_part = any(
            part.name not in self.code for _, part in optional_parts(self.problem, self.solution.wheels[name])
        )
        return lacks_a_part or self._is_of_another_time(name, DEPENDENCY_GAP) or self._predates_the_tools(name)

    def _predates_the_tools(self, name: str) -> bool:
        """Whether it is far older than a locked package, such as setuptools, that code used without declaring it."""
        own = self.code.date(name)
        return own is not None and any(date - own > TOOL_GAP for date in self._tool_dates)

    @cached_property
    def _tool_dates(self) -> list[datetime]:
        tools = [row.package.name for row in self.db.modules.values() if row.package.specifier]
        return [date for tool in tools if tool in self.code and (date := self.code.date(tool))]

    def _is_of_another_time(self, name: str, gap: timedelta) -> bool:
        """Whether its Python, the framework or a package that it needs came out well after it.

        So too if the request holds back a package that it names, under an extra or not, to well before it.
        """
        own, wheel = self.code.date(name), self.solution.wheels.get(name)
        if own is None or wheel is None:
            return True
        if (python := self.code.date(PYTHON)) and python > own:
            return True
        needed = [need.name for need in wheel.requires] + ([self.db.root] if name in self._asked else [])
        dates = {other: date for other in needed if other in self.solution.wheels and (date := self.code.date(other))}
        named = {need.name for need in map(parsed, wheel.metadata.requires) if need}
        held_back = [date for other, date in dates.items() if other in named and self.problem.request.bound(other)]
        return any(date - own > gap for date in dates.values()) or any(own - date > gap for date in held_back)


def _entry_modules(site: Site, packages: Iterable[str]) -> list[str]:
    readable = (package for package in packages if package in site.releases)
    return [module for package in readable for module in public_modules(package, site.releases[package])]


def _to_json(found: NameFindings) -> dict[str, Any]:
    missing = [[one.use, one.missing, one.user, one.provider, one.is_reached] for one in found.missing]
    return {"missing": missing, "working": found.working, "is_complete": found.is_complete}


def _from_json(stored: dict[str, Any]) -> NameFindings:
    def as_use(row: list[Any]) -> Use:
        return Use(*row)._replace(when=When(row[3]))

    missing = [MissingName(as_use(use), *rest) for use, *rest in stored["missing"]]
    return NameFindings(missing, list(map(as_use, stored["working"])), stored["is_complete"])
