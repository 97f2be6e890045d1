"""The constraint database: the shipped TOML files, and the user's own over them."""

import copy
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

from packaging.utils import canonicalize_name
from packaging.version import Version

from envsolve.database.c_apis import CApiBreak
from envsolve.database.changes import Change, Definitions
from envsolve.database.checks import Check
from envsolve.database.frameworks import Framework, Library, Module, RuntimeInfo, WheelInfo
from envsolve.database.generators import Generator
from envsolve.database.gpu_targets import GpuTarget
from envsolve.database.inputs import BaseImage, CudaName, ModuleMap, Residue, ServedChannel
from envsolve.database.rows import read_rows, toml_files
from envsolve.database.schema import (
    Backend,
    GpuModel,
    Host,
    PackageInfo,
    Platform,
    Policy,
    Recipe,
    Rule,
    Run,
    Toolkit,
)
from envsolve.database.signatures import Signature
from envsolve.database.system import SystemLibrary
from envsolve.errors import InputError
from envsolve.model import CONDA_FORGE, PYPI, Arch, Build, Gfx, Package, Sm, Spec
from envsolve.model.versions import admits

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the folder inside the package; a checkout has it at the top.
SHIPPED = _PACKAGE / "constraints" if (_PACKAGE / "constraints").is_dir() else _PACKAGE.parent.parent / "constraints"


@cache
def _unknown(name: str) -> PackageInfo:
    return PackageInfo(name=name, evidence="inferred", source="")


class Database:
    """The rows of every table. A later row replaces an earlier one of the same name, id or key.

    The shipped files under builds/NAME/ are most of the bytes, so they are read when NAME is first asked for.
    """

    def __init__(self, extra: Sequence[Path] = (), *, shipped: Path = SHIPPED) -> None:
        self.shipped = shipped
        self.extra = tuple(extra)
        self.places: dict[int, str] = {}  # by a row's id(), its file and number, for messages
        self._rows: defaultdict[str, list[Any]] = defaultdict(list)
        self._wheels: dict[tuple[str, str, Version | None], list[Build]] = {}
        self._builds: dict[str, dict[tuple[str, str], Build]] = {}
        self._added: dict[str, dict[tuple[str, str], Build]] = {}  # see with_builds
        self._loading = threading.RLock()
        for path in self._files():
            for table, row in self._read(path):
                self._rows[table].append(row)
        self.toolkits: dict[Version, Toolkit] = dict(sorted(self._by("toolkit", "version").items()))
        self.platforms: dict[str, Platform] = self._by("platform", "name")
        self.hosts: dict[str, Host] = self._by("host", "name")
        self.packages: dict[str, PackageInfo] = self._by("package", "name")
        self.runtimes: dict[str, RuntimeInfo] = self._by("runtime", "name")
        self.frameworks: dict[str, Framework] = self._by("framework", "name")
        self.libraries: dict[str, Library] = self._by("library", "name")
        self.system_libraries: dict[str, SystemLibrary] = self._by("system_library", "name")
        self.modules: dict[str, Module] = self._by("module", "name")
        self.c_api_breaks: list[CApiBreak] = list(self._by("c_api_break", "adapted").values())
        self.generators: list[Generator] = list(self._by("generator", "suffix").values())
        self.library_wheels = {name for row in self.libraries.values() for name in row.wheels.values()}
        self.root = next((row.name for row in self.frameworks.values() if row.root), "")
        self.stack_libraries = [row.name for row in self.libraries.values() if row.in_stack]
        self.backends: dict[str, Backend] = self._by("backend", "name")
        self.rules: dict[str, Rule] = self._by("rule", "id")
        self.signatures: dict[str, Signature] = self._by("signature", "id")
        self.changes: list[Change] = self._rows["change"]
        self.definitions: list[Definitions] = self._rows["definitions"]
        habits = self._rows["naming_habits"]
        self.module_aliases: dict[str, str] = {alias: name for row in habits for alias, name in row.aliases.items()}
        self.own_module_names: set[str] = {name for row in habits for name in row.own_modules}
        self.plugin_folders: set[str] = {name for row in habits for name in row.plugin_folders}
        self.module_repositories: dict[str, str] = {m: name for row in habits for m, name in row.repositories.items()}
        self.checks: dict[str, Check] = self._by("check", "id")
        self.recipes: dict[str, Recipe] = self._by("recipe", "id")
        self.runs: list[Run] = list(self._by("run", "request").values())
        self.gpus: list[GpuModel] = self._rows["gpu"]
        self.gpu_targets: dict[Version, GpuTarget] = self._by("gpu_target", "capability")
        self.cuda_names: list[CudaName] = self._rows["cuda_name"]
        self.served_channels: list[ServedChannel] = self._rows["served_channel"]
        self.residue: list[Residue] = self._rows["residue"]
        self.base_images: list[BaseImage] = self._rows["base_image"]
        self.policy: Policy = self._rows["policy"][-1]

    def _files(self) -> list[Path]:
        """The files that are read at once, the user's last."""
        paths = [path for path in toml_files(self.shipped) if path.parent.parent != self.shipped / "builds"]
        for folder in self.extra:
            if not folder.is_dir():
                raise InputError(f"--constraints {folder}: no such folder")
            paths += toml_files(folder)
        return paths

    def _read(self, path: Path) -> Iterable[tuple[str, Any]]:
        for table, row, place in read_rows(path):
            self.places[id(row)] = place
            yield table, row

    def _by(self, table: str, key: str) -> dict[Any, Any]:
        return {getattr(row, key): row for row in self._rows[table]}

    @cached_property
    def module_map(self) -> ModuleMap:
        """Which well-known project provides a module."""
        return ModuleMap(self._rows["known_modules"], self.modules)

    @property
    def default_sources(self) -> tuple[str, ...]:
        return (PYPI, CONDA_FORGE, *self.hosts)

    @cached_property
    def archs(self) -> list[Arch]:
        """The architectures of the known GPU cards: NVIDIA's from the oldest, then AMD's."""
        known = {gpu.capability for gpu in self.gpus if not gpu.integrated}
        return [*sorted(a for a in known if isinstance(a, Sm)), *sorted(a for a in known if isinstance(a, Gfx))]

    @property
    def built_packages(self) -> list[str]:
        """The packages that have build rows."""
        folders = {path.parent.name for path in self.shipped.glob("builds/*/*.toml")}
        return sorted(folders | {build.package for build in self._rows["build"]})

    def builds(self, package: str) -> list[Build]:
        """Every build row of a package."""
        with self._loading:
            if package not in self._builds:
                paths = sorted((self.shipped / "builds" / package).glob("*.toml")) if package in self.packages else []
                rows = [row for path in paths for _, row in self._read(path)] + self._rows["build"]
                self._builds[package] = {(row.key, str(row.torch)): row for row in rows if row.package == package}
            return list((self._builds[package] | self._added.get(package, {})).values())

    def wheels(self, package: str, platform: str, root: Version | None = None) -> list[Build]:
        """A package's builds outside conda, oldest first; with `root`, those that go with that release of it."""
        key = package, platform, root
        with self._loading:
            if key not in self._wheels:
                self._wheels[key] = self._find_wheels(package, platform, root)
            return self._wheels[key]

    def _find_wheels(self, package: str, platform: str, root: Version | None) -> list[Build]:
        if root:
            return [build for build in self.wheels(package, platform) if admits(build.framework_bound, root)]
        own = (build for build in self.builds(package) if build.platform == platform and not build.conda)
        return sorted(own, key=lambda build: build.version)

    def add_builds(self, builds: Iterable[Build]) -> None:
        """Adds rows to this database itself, as `db update` does."""
        with self._loading:
            self._wheels.clear()
            for build in builds:
                self.builds(build.package)
                self._builds[build.package][build.key, str(build.torch)] = build

    def with_builds(self, builds: Sequence[Build]) -> "Database":
        """A copy that also has these rows, which were read from the sources. This database stays as it is."""
        if not builds:
            return self
        other = copy.copy(self)
        other._wheels = {}
        other._added = {package: dict(rows) for package, rows in self._added.items()}
        for build in builds:
            other._added.setdefault(build.package, {})[build.key, str(build.torch)] = build
        return other

    def providers(self, library: str) -> list[PackageInfo]:
        """The wheels that install a native library."""
        return [info for info in self.packages.values() if info.library == library and info.library_file]

    def wheel_info(self, name: str, version: Version) -> WheelInfo | None:
        """The last [[wheel]] row that covers a release."""
        for row in reversed(self._rows["wheel"]):
            if name in row.names or any("*" in glob and fnmatchcase(name, glob) for glob in row.names):
                if admits(row.versions, version):
                    return cast(WheelInfo, row)
        return None

    @property
    def wheel_infos(self) -> list[WheelInfo]:
        return list(self._rows["wheel"])

    def library_of(self, soname: str) -> tuple[Library | None, int | None]:
        """The library that a file such as libcublas.so.12 belongs to, and the number in its name."""
        library = next((row for row in self.libraries.values() if soname.startswith(row.sonames)), None)
        number = soname.partition(".so.")[2].partition(".")[0]
        return library, int(number) if number.isdigit() else None

    def majors_named(self, spec: Spec) -> set[int]:
        """The CUDA majors that a spec such as jax[cuda12] or cudf-cu12 asks for; none if it is no framework's build."""
        majors = set()
        for framework in self.frameworks.values():
            for major, variant in framework.variants_within(spec.specifier):
                if variant.name != spec.name:
                    continue
                by_name = spec.name not in self.frameworks
                by_extras = variant.extras and variant.extras <= spec.extras
                if by_name or by_extras:
                    majors.add(major)
        return majors

    def info(self, name: str) -> PackageInfo:
        """What is known of a package; for most, nothing."""
        return self.packages.get(name) or _unknown(name)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {canonicalize_name(alias): info.name for info in self.packages.values() for alias in info.aliases}

    @cached_property
    def _from_conda(self) -> dict[str, str]:
        return {info.conda: info.name for info in self.packages.values() if info.conda}

    def canonical(self, name: str) -> str:
        """The database's name for what a user or an index calls a package."""
        plain = canonicalize_name(name)
        return self._aliases.get(plain, plain)

    def conda_name(self, name: str) -> str:
        """conda-forge's name for a package, or "" where its namesake there is another thing."""
        known = self.info(name).conda
        return name if known is None else known

    def from_conda(self, conda_name: str) -> str:
        """The database's name for a conda package."""
        return self._from_conda.get(conda_name) or canonicalize_name(conda_name)

    def name_of(self, package: Package) -> str:
        """The name under which rules and specs know a locked package."""
        return self.from_conda(package.name) if package.manager == "conda" else self.canonical(package.name)
