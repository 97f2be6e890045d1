"""What a wheel's binaries are, from a row of the database or else from reading it. What is read is cached by hash."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from envsolve.builds.metadata import parsed
from envsolve.database import Database
from envsolve.database.c_apis import CApiBreak
from envsolve.database.frameworks import WheelInfo
from envsolve.model import Archs, Build, Runtime, Target
from envsolve.sources.files import File
from envsolve.sources.index import Index
from envsolve.sources.metadata import read_metadata
from envsolve.sources.remote_zip import bytes_fetched, open_zip

BUDGET = 44_000_000  # bytes fetched for one wheel; the last request may add 4 MB
DEEP_BUDGET = 400_000_000  # to settle whether a wheel lacks code for the target's GPU
LARGEST_WHEEL = 600_000_000  # that is read to its end, to learn which GPU libraries it links to
LINKS_BUDGET = 16_000_000  # of libraries that are read whole, to learn what they expect of the system
_WORTH_TELLING = 5_000_000
_CACHE = "contents-2"  # a new number whenever the reader learns more


class Inspector:
    def __init__(self, index: Index, db: Database, target: Target, progress: Callable[[str], None]) -> None:
        self.index, self.db, self.target, self.progress = index, db, target, progress
        of_libraries = {name for row in db.libraries.values() for name in row.sonames}
        self.sonames = sorted(of_libraries | {name for row in db.frameworks.values() for name in row.sonames})

    def listed(self, file: File) -> Build | None:
        """The binary that a row gives for a wheel."""
        row = self.db.wheel_info(file.project, file.version)
        return self._of_row(file, row) if row else None

    def binary(self, file: File) -> Build:
        """A wheel's binary. It is `partial` unless it was read whole, which only Linux's libraries are."""
        if found := self.listed(file):
            return found
        if not file.native:
            return self._bare(file)
        if self.db.platforms[self.target.platform].system != "linux":
            return replace(self._bare(file), partial=True)
        read = self._contents(file, BUDGET)
        if not read["whole"] and self._seems_to_lack_a_gpu(read) and (file.size or 0) <= DEEP_BUDGET:
            read = self._contents(file, DEEP_BUDGET)
        if not read["whole"] and self._may_expect_gpu_libraries(file, read):
            linked = self.outside_libraries(file, LARGEST_WHEEL)
            read["linked"] = [soname for soname in linked if soname.startswith(tuple(self.sonames))]
        return self._of_contents(file, read)

    def _may_expect_gpu_libraries(self, file: File, read: dict[str, Any]) -> bool:
        """True of a wheel for CUDA that declares no GPU library and no framework, and so may expect the system's."""
        for_cuda = bool(read["cudas"] or Runtime.of_name(file.project))
        if not for_cuda or read["linked"] or (file.size or LARGEST_WHEEL) >= LARGEST_WHEEL:
            return False
        own = self.db.runtimes["cuda"].prefixes
        needs = [need.name for need in map(parsed, read_metadata(self.index, file).requires) if need]
        return not any(name.startswith(own) or name in self.db.frameworks for name in [file.project, *needs])

    def _seems_to_lack_a_gpu(self, read: dict[str, Any]) -> bool:
        seen = Archs.parse(read["any_archs"])
        return bool(seen) and not all(seen.runs(gpu) or seen.compiles_for(gpu) for gpu in self.target.gpus)

    def files(self, file: File) -> dict[str, int]:
        """The checksum of each library and top module that a wheel writes."""
        if (found := self.index.cache.get("files", file.sha256 or file.url)) is None:
            from envsolve.binaries.contents import files

            with open_zip(self.index.http, file) as wheel:
                self.index.cache.put("files", file.sha256 or file.url, found := files(wheel))
        return dict(found)

    def modules(self, file: File) -> list[str]:
        """The top modules of a wheel that hold its code or its libraries."""
        tops = {re.split(r"[/.]", path)[0] for path in self.files(file) if ".libs/" not in path}
        return sorted(filter(None, tops))

    def is_small(self, file: File) -> bool:
        """Whether all of a wheel fits the budget for reading what it links to."""
        return file.size is not None and file.size <= LINKS_BUDGET

    def outside_libraries(self, file: File, budget: int = LINKS_BUDGET) -> list[str]:
        """The sonames that a wheel links to and does not hold, as far as a budget of bytes shows them."""
        key = f"{file.sha256 or file.url} {budget}"
        if (found := self.index.cache.get("linked", key)) is None:
            from envsolve.binaries.linked import outside_libraries

            if file.size is None or file.size > _WORTH_TELLING:
                self.progress(f"Reading what {file.project} {file.version} links to")
            with open_zip(self.index.http, file) as wheel:
                found = outside_libraries(wheel, budget)
            self.index.cache.put("linked", key, found)
        return list(found)

    def built_before(self, file: File, change: CApiBreak) -> str:
        """The path of a module in a wheel that was compiled for a C API before a change; or else nothing."""
        key = f"{file.sha256 or file.url} {change.used} {change.adapted}"
        if (found := self.index.cache.get("c-api", key)) is None:
            from envsolve.binaries.c_api import built_for_old_api

            with open_zip(self.index.http, file) as wheel:
                found = built_for_old_api(wheel, change.used, change.adapted, BUDGET)
            self.index.cache.put("c-api", key, found)
        return str(found)

    def _contents(self, file: File, budget: int) -> dict[str, Any]:
        key = f"{file.sha256 or file.url} {budget} {self.sonames}"
        if (found := self.index.cache.get(_CACHE, key)) is None:
            from envsolve.binaries.contents import files, read_contents

            if file.size is None or file.size > _WORTH_TELLING:
                self.progress(f"Reading the binaries of {file.project} {file.version}")
            with open_zip(self.index.http, file) as wheel:
                found = vars(read_contents(wheel, self.sonames, lambda: budget - bytes_fetched(wheel)))
                self.index.cache.put("files", file.sha256 or file.url, files(wheel))
            self.index.cache.put(_CACHE, key, found)
        return dict(found)

    def _bare(self, file: File) -> Build:
        return Build(
            package=file.project,
            version=file.version,
            origin=file.source,
            platform=self.target.platform,
            evidence="inspected",
            source=file.filename,
        )

    def _of_row(self, file: File, row: WheelInfo) -> Build:
        named = Runtime.of_name(file.project)
        cuda = row.cuda
        if cuda is None and named and (row.archs or row.oldest_gpu or row.loads):
            cuda = Version(str(named.major))
        if self.target.platform not in row.platforms:  # elsewhere it may be a CPU build, or have other targets
            return replace(self._bare(file), partial=bool(cuda))
        return replace(
            self._bare(file),
            cuda=cuda,
            archs=row.archs,
            oldest_gpu=row.oldest_gpu,
            partial=bool(cuda and not (row.archs or row.oldest_gpu)),
            executable_stack=row.executable_stack,
            loads=row.loads,
            finds=row.finds,
            evidence=row.evidence,
            source=row.source,
        )

    def _of_contents(self, file: File, read: dict[str, Any]) -> Build:
        cuda, archs, anywhere = self._cuda(read), Archs.parse(read["archs"]), Archs.parse(read["any_archs"])
        # Where only some of its code is for one of the target's GPUs, neither verdict is safe.
        uneven = any(anywhere.runs(gpu) and not archs.runs(gpu) for gpu in self.target.gpus)
        frameworks = self.db.frameworks.values()
        return replace(
            self._bare(file),
            cuda=cuda,
            archs=archs if cuda else Archs(),
            partial=not read["whole"] or uneven or (cuda is None and bool(archs or read["cudas"])),
            glibc=Version(f"2.{read['glibc']}") if read["glibc"] else None,
            executable_stack=read["executable_stack"],
            cxx11_abi=read["cxx11_abi"],
            loads=self._loads(read) if cuda else (),
            finds=read["finds"],
            links=tuple(row.name for row in frameworks if any(n.startswith(row.sonames) for n in read["linked"])),
            unlisted=True,
        )

    def _cuda(self, read: dict[str, Any]) -> Version | None:
        """None also for a wheel with libraries for several majors, of which it would load one."""
        found = [Version(text) for text in read["cudas"]]
        for name in read["linked"]:
            library, number = self.db.library_of(name)
            if library and library.numbered_as_cuda and number:
                found.append(Version(str(number)))
        return (
            max(found, key=lambda version: version.release) if len({version.major for version in found}) == 1 else None
        )

    def _loads(self, read: dict[str, Any]) -> tuple[Requirement, ...]:
        numbers: dict[str, set[int | None]] = {}
        for name in (*read["linked"], *read["named"]):
            library, number = self.db.library_of(name)
            if library and (name in read["linked"] or (number and not library.optional)):
                numbers.setdefault(library.name, set()).add(number)
        loads = []
        for name, seen in numbers.items():
            own = [number for number in seen if number and self.db.libraries[name].numbered_as_itself]
            loads.append(Requirement(f"{name}>={min(own)},<{max(own) + 1}" if own else name))
        return tuple(loads)
