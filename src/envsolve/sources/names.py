"""The names that the releases on an index provide and use. All that is read is cached by the file's hash."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Self

from packaging.version import Version

from envsolve.names import Presence, ReleaseModules
from envsolve.names.bisection import span_with
from envsolve.sources.code import ReadCode
from envsolve.sources.files import File
from envsolve.sources.http import AccessRefusedError, in_parallel
from envsolve.sources.index import Index
from envsolve.sources.source_trees import ArchiveTree, CodeTree, UnreadableArchiveError, is_conda_package, is_local
from envsolve.sources.tags import Interpreter

_PATHS = "module-files-2"
# A new number whenever the reader learns more. Which files parse depends on the Python that reads them.
READINGS = "names-18-py{}.{}".format(*sys.version_info)
_FIRST_SDIST_YEAR = 2018


class NameReader:
    """Use it in a `with` block: at the end, it stores what it has read."""

    def __init__(
        self,
        index: Index,
        progress: Callable[[str], None] = lambda _: None,
        code: Mapping[str, ReadCode] = {},
        *,
        skip_refused: bool = False,
    ) -> None:
        """`code` has the repositories, folders and archives that a request names, by their packages' names.

        With `skip_refused`, a file that its source refuses counts as unreadable. Mirrors block single releases.
        """
        self.skip_refused = skip_refused
        self.refused: list[File] = []
        self.index, self.progress, self.code = index, progress, code
        self._releases: dict[str, ReleaseModules | None] = {}
        self._trees: dict[str, ArchiveTree] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for key in self._trees:
            self._put_away(key)

    def modules(self, file: File) -> ReleaseModules | None:
        """The modules of a wheel, sdist or conda package; None if it is damaged, too large, or offline and uncached."""
        key = _key(file)
        if key not in self._releases:
            self._releases[key] = self._open(file)
        return self._releases[key]

    def modules_of_all(self, files: Iterable[File]) -> list[ReleaseModules | None]:
        """The same for many files, whose lists are fetched side by side."""
        return in_parallel(self.modules, files)

    def has(self, file: File, name: str, module: str = "") -> Presence:
        """Whether a release has a dotted name. `module` is the start of it that has to be a module."""
        self.progress(f"Looking for {name} in {file.project}: {file.version}")
        release = self.modules(file)
        presence = release.has(name, module) if release else Presence.UNKNOWN
        self.put_away(file)
        return presence

    def put_away(self, file: File) -> None:
        """Stores what has been read of a file, and frees its connection and its temporary files."""
        if _key(file) in self._trees:
            self._put_away(_key(file))

    def releases_with(
        self, files: Sequence[File], name: str, module: str = "", *, near: datetime | None = None
    ) -> tuple[Version, Version] | None:
        """The first and last release that have a name, among `files` as `release_files` gives them; None if none has.

        `near` is a time at which the name probably existed.
        """
        hints = [place_at(files, near)] if near and files else []
        span = span_with(files, lambda file: self.has(file, name, module), hints)
        return (span[0].version, span[1].version) if span else None

    def _open(self, file: File) -> ReleaseModules | None:
        key, cache = _key(file), self.index.cache
        paths = None if may_change(file) else cache.get(_PATHS, key)
        if paths is None and self.index.settings.offline and not is_local(file):
            return None
        tree = self._trees[key] = self._tree(file, paths)
        try:
            listed = list(tree.paths)
        except UnreadableArchiveError:
            return None
        except AccessRefusedError:
            if not self.skip_refused:
                raise
            self.refused.append(file)
            return None
        if may_change(file):
            return ReleaseModules(tree, complete=False)
        if paths is None:
            cache.put(_PATHS, key, listed)
        readings = cache.get(READINGS, key) or {}
        return ReleaseModules(tree, readings, complete=file.wheel or is_conda_package(file))

    def _tree(self, file: File, paths: list[str] | None) -> ArchiveTree:
        named = self.code.get(file.project)
        if named and named.code.kind == file.source and not file.wheel:
            return CodeTree(self.index, named.code, file, paths)
        return ArchiveTree(self.index.http, file, paths)

    def _put_away(self, key: str) -> None:
        self._trees[key].close()
        release = self._releases.get(key)
        if release and release.has_read and not may_change(self._trees[key].file):
            self.index.cache.put(READINGS, key, release.readings)
            release.has_read = False


def may_change(file: File) -> bool:
    """True for a folder. Its hash covers only what it declares, so nothing that is read of it is cached."""
    return file.source == "folder"


def release_files(index: Index, project: str, target: Interpreter | None = None) -> list[File]:
    """One wheel of each final release of a project, oldest first. With a target, only those that it can install."""
    files = index.offered_files(project, target) if target else index.files(project) or []
    by_version: dict[Version, list[File]] = {}
    for file in files:
        if file.wheel and not file.yanked and not file.version.is_prerelease:
            by_version.setdefault(file.version, []).append(file)
    chosen = (target.best(own) if target else max(own, key=_is_for_linux) for _, own in sorted(by_version.items()))
    return [file for file in chosen if file]


def readable_releases(index: Index, project: str) -> list[File]:
    """The same as `release_files`, with the sdist of each release that has no wheel.

    Old sdists from before a project's first wheel are left out: they are too old to be asked for.
    """
    wheels = release_files(index, project)
    by_version = {file.version: file for file in wheels}
    for file in index.files(project) or []:
        is_recent = file.uploaded is not None and file.uploaded.year >= _FIRST_SDIST_YEAR
        is_wanted = not wheels or is_recent or file.version > wheels[0].version
        if is_wanted and not file.yanked and not file.version.is_prerelease:
            by_version.setdefault(file.version, file)
    return [file for _, file in sorted(by_version.items())]


def place_at(files: Sequence[File], time: datetime) -> int:
    """The place of the newest release that was out at a time; of the oldest, if none was."""
    return max((place for place, file in enumerate(files) if file.uploaded and file.uploaded <= time), default=0)


def _is_for_linux(file: File) -> tuple[bool, bool, str]:
    return not file.native, "linux" in file.filename and "x86_64" in file.filename, file.filename


def _key(file: File) -> str:
    return file.sha256 or file.url
