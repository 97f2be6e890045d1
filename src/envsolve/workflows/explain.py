"""explain, with what lies outside the log: the wheels on the user's indexes, and the environment that failed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.database import Database
from envsolve.environment.prefix import Prefix
from envsolve.errors import EnvsolveError, InputError, SourceError
from envsolve.explain import PrefixContents
from envsolve.explain.definitions import UseJudge, UseVerdict
from envsolve.explain.history import NameHistory, ReleaseReader, UseHistory
from envsolve.explain.members import MemberUse
from envsolve.model import PYTHON, Arguments
from envsolve.model.versions import admits, parse
from envsolve.names import Presence, ReleaseModules
from envsolve.names.bisection import find_one_with, span_with

if TYPE_CHECKING:
    from envsolve.sources.files import File
    from envsolve.sources.names import NameReader

SECONDS = 40  # for all the look-ups of one log
_SIXTEENTHS = (16, 8, 12, 4, 14, 10, 6, 2, 0, 15, 13, 11, 9, 7, 5, 3, 1)  # of the way through the releases
_FIRST_LOOKS = 4  # releases that must lack a class, for it to be taken as another project's
_ALLOWED = {UseVerdict.ALLOWS: Presence.YES, UseVerdict.REFUSES: Presence.NO}
_Answer = TypeVar("_Answer")
_Test = Callable[[ReleaseModules], Presence]


def read_prefix(path: Path) -> PrefixContents:
    """The versions and modules of an environment. Nothing in it is run. Raises InputError if it is no environment."""
    prefix = Prefix(path)
    if not prefix.sites:
        raise InputError(f"--in {path}: no site-packages there; give the folder of a venv or a conda environment")
    installed = {**(prefix.base.distributions if prefix.base else {}), **prefix.distributions}
    owners = defaultdict(set)
    for name, distribution in installed.items():
        for top in {file.partition("/")[0].partition(".")[0] for file in distribution.files}:
            owners[top].add(name)
    versions = {name: version for name, one in installed.items() if (version := parse(one.version))}
    if prefix.python_version:
        versions[PYTHON] = prefix.python_version
    return PrefixContents(
        path=path,
        versions=versions,
        projects={top: names.pop() for top, names in owners.items() if len(names) == 1},
        local={name for name, one in installed.items() if one.local or one.direct_url},
    )


class _OutOfTimeError(Exception):
    """The look-ups have taken all the time that they may."""


class IndexReleases(ReleaseReader):
    """Reads wheels on the user's indexes, with a reader that is opened at the first question.

    After a failure it answers nothing more, and `problem` says why.
    """

    def __init__(self, open_reader: Callable[[], "NameReader"], progress: Callable[[str], None]) -> None:
        self._open_reader, self._progress = open_reader, progress
        self._deadline = time.monotonic() + SECONDS
        self._announced: set[str] = set()
        self.problem = ""

    def having(self, project: str, name: str, module: str, others: Sequence[str]) -> NameHistory | None:
        def has_all(release: ReleaseModules) -> Presence:
            presence = release.has(name, module)
            if presence is not Presence.NO and any(release.has(other, module) is Presence.NO for other in others):
                return Presence.NO
            return presence

        return self._history(project, has_all, None)

    def using(self, project: str, module: str, name: str, version: Version | None) -> NameHistory | None:
        def uses(release: ReleaseModules) -> Presence:
            if not release.complete and module not in release.files:
                return Presence.UNKNOWN
            found = any(f"{use.name}.".startswith(f"{name}.") for use in release.uses(module).uses)
            return Presence.YES if found else Presence.NO

        run = self._history(project, uses, version)
        return run if run and run.exact else None

    def allowing(self, project: str, use: MemberUse, module: str) -> UseHistory | None:
        judge, verdicts = UseJudge(use, module), dict[Version, UseVerdict]()

        def allows(file: "File") -> Presence:
            if file.version not in verdicts:
                verdicts[file.version] = self._of_file(judge.verdict, UseVerdict.UNDECIDED)(file)
            return _ALLOWED.get(verdicts[file.version], Presence.UNKNOWN)

        with self._until_a_source_fails():
            files = self._files(project)
            for file in (files[place] for place in _spread(files)[:_FIRST_LOOKS]):
                allows(file)
                if verdicts[file.version] is not UseVerdict.NOT_FOUND:
                    run = _run_of(files, allows, [])
                    refusing = [version for version, verdict in verdicts.items() if verdict is UseVerdict.REFUSES]
                    if run is None or not refusing:
                        return None
                    return UseHistory(run.added, run.removed, run.exact, refusing=refusing)
        return None

    def origin(self, project: str, module: str, name: str, version: Version | None) -> str:
        with self._until_a_source_fails():
            files = self._files(project)
            for place in _places(files, version) or _spread(files)[:1]:
                release = self._reader.modules(files[place])
                namespace = release.namespace(module) if release else None
                return namespace.names.get(name, "") if namespace else ""
        return ""

    def source(self, project: str, module: str, bound: SpecifierSet) -> bytes:
        with self._until_a_source_fails():
            files = [file for file in self._files(project) if admits(bound, file.version)]
            release = self._reader.modules(files[-1]) if files else None
            if release and release.files.get(module, "").endswith(".py"):
                return release.tree.read(release.files[module]) or b""
        return b""

    def published(self, project: str) -> "list[File] | None":
        with self._until_a_source_fails():
            if not self.problem and self._reader.index.indexes:
                return self._reader.index.files(project) or []
        return None

    def has_file(self, project: str, path: str, version: Version | None) -> bool:
        def has_path(release: ReleaseModules) -> Presence:
            return Presence.YES if path in release.tree.paths else Presence.NO

        with self._until_a_source_fails():
            files = self._files(project)
            return find_one_with(files, self._of_file(has_path, Presence.UNKNOWN), _places(files, version)) is not None
        return False

    def _history(self, project: str, test: _Test, likely: Version | None) -> NameHistory | None:
        """The run of releases that pass a test. `likely` is one to try first."""
        with self._until_a_source_fails():
            files = self._files(project)
            return _run_of(files, cache(self._of_file(test, Presence.UNKNOWN)), _places(files, likely))
        return None

    def _files(self, project: str) -> list["File"]:
        if self.problem:
            return []
        from envsolve.sources.names import readable_releases

        if project not in self._announced:
            self._announced.add(project)
            self._progress(f"Reading the releases of {project}")
        return readable_releases(self._reader.index, project)

    def _of_file(self, test: Callable[[ReleaseModules], _Answer], unreadable: _Answer) -> Callable[["File"], _Answer]:
        def test_file(file: "File") -> _Answer:
            if time.monotonic() > self._deadline:
                raise _OutOfTimeError
            release = self._reader.modules(file)
            # A bisection over half a cache would give a wrong edge.
            if release is None and self._reader.index.settings.offline:
                raise SourceError(file.source, f"{file.filename} is not in the cache")
            answer = test(release) if release else unreadable
            self._reader.put_away(file)
            return answer

        return test_file

    @contextmanager
    def _until_a_source_fails(self) -> Iterator[None]:
        try:
            yield
        except _OutOfTimeError:
            self.problem = f"reading the wheels took over {SECONDS} seconds; another run goes on from there"
        except (EnvsolveError, OSError) as error:
            self.problem = str(error)

    @cached_property
    def _reader(self) -> "NameReader":
        return self._open_reader()


@contextmanager
def open_releases(
    arguments: Arguments, db: Database, progress: Callable[[str], None], *, offline: bool
) -> Iterator[IndexReleases]:
    """The releases on the indexes that the arguments and the user's settings name."""

    def open_reader() -> "NameReader":
        """Imported here, so that a log which needs no look-up loads no network library."""
        from envsolve.inputs import build_request
        from envsolve.project.jobs import settings_for
        from envsolve.solve.context import indexes_of
        from envsolve.sources.index import Index
        from envsolve.sources.names import NameReader

        settings = settings_for(arguments, arguments.mirrors, offline=offline)
        request = build_request(Arguments(sources=arguments.sources), db)
        index = Index(replace(settings, best_effort=True), indexes_of(request, db, settings))
        stack.callback(index.http.close)
        return stack.enter_context(NameReader(index))

    with ExitStack() as stack:
        yield IndexReleases(open_reader, progress)


def _run_of(files: Sequence["File"], test: Callable[["File"], Presence], hints: list[int]) -> NameHistory | None:
    """A command will ask for a release of the run, so one that cannot be judged is left out of it."""

    def surely(file: "File") -> Presence:
        return Presence.YES if test(file) is Presence.YES else Presence.NO

    # A name may have lived for only a few releases, so this looks more closely than the bisection does by itself.
    places = [*hints, *_spread(files)]
    inside = next((place for place in places if surely(files[place]) is Presence.YES), None)
    if inside is None:
        return None
    # Some projects' lowest version is a later snapshot. The bisection would take all up to it to have the name.
    is_snapshot = inside > 1 and test(files[0]) is Presence.YES and test(files[1]) is Presence.NO
    start = 1 if is_snapshot else 0
    span = span_with(files[start:], surely, [inside - start])
    if span is None:
        return None
    first, last = map(files.index, span)
    before, after = files[:first][-1:], files[last + 1 :][:1]
    return NameHistory(
        added=files[first].version if before else None,
        removed=after[0].version if after else None,
        exact=all(test(file) is Presence.NO for file in (*before, *after)),
    )


def _spread(files: Sequence["File"]) -> list[int]:
    """The newest release, and then others in ever finer steps."""
    return [(len(files) - 1) * step // 16 for step in _SIXTEENTHS] if files else []


def _places(files: Sequence["File"], version: Version | None) -> list[int]:
    return [place for place, file in enumerate(files) if file.version == version]
