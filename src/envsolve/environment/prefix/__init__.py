"""Reads an installed environment: a venv or a conda environment, envsolve's or anyone's. No package of it is run."""

import hashlib
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from envsolve.environment.prefix.activation import isolated_variables_in, variables_in
from envsolve.environment.prefix.packages import CondaPackage, Distribution, InstalledPackage, text_of
from envsolve.environment.prefix.state import STATE_FILE, State, read_state
from envsolve.errors import InputError

__all__ = ["CondaPackage", "Distribution", "InstalledPackage", "Prefix"]

_PYTHONS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")
_SITES = ("lib*/python*/site-packages", "local/lib/python*/dist-packages", "Lib/site-packages")
_INFO = re.compile(r"site-packages[/\\]([^/\\]+\.(?:dist|egg)-info)(?:[/\\](INSTALLER|WHEEL|METADATA|PKG-INFO))?$")
_EXTRA = re.compile(r'extra == "([^"]+)"')
_HISTORY = re.compile(r"^# *(update|install|create|remove|uninstall) specs: *\[(.*)\]", re.MULTILINE)


class Prefix:
    """What lies in one folder. Each fact is read once, when it is first asked for; `reread` sees later changes."""

    def __init__(self, path: Path, *, python_version: Version | None = None) -> None:
        """`python_version` chooses among the site-packages of a system folder that has several."""
        self.path = path.resolve()
        self._given_version = python_version

    def reread(self) -> "Prefix":
        """The same folder as it is now."""
        return Prefix(self.path, python_version=self._given_version)

    @property
    def is_conda(self) -> bool:
        return (self.path / "conda-meta").is_dir()

    @property
    def is_venv(self) -> bool:
        return (self.path / "pyvenv.cfg").is_file()

    @property
    def is_ours(self) -> bool:
        """True if envsolve made it, even where `state` is damaged."""
        return (self.path / STATE_FILE).exists()

    @cached_property
    def state(self) -> State | None:
        """What envsolve noted when it installed here."""
        return read_state(self.path)

    def find_python(self) -> Path | None:
        """Its interpreter, if it has one that can be run."""
        places = (self.path / name for name in _PYTHONS)
        return next((path for path in places if path.is_file() and os.access(path, os.X_OK)), None)

    @property
    def python(self) -> Path:
        """Its interpreter. Raises InputError if it has none."""
        if python := self.find_python():
            return python
        raise InputError(
            f"{self.path}: no Python that can be run there; give the folder of a venv or a conda environment"
        )

    @cached_property
    def venv_settings(self) -> dict[str, str]:
        """The keys of pyvenv.cfg."""
        return dict(re.findall(r"^([\w-]+) *= *(.*?)\s*$", text_of(self.path / "pyvenv.cfg"), re.MULTILINE))

    @cached_property
    def python_version(self) -> Version | None:
        """Its Python's major and minor version."""
        stated = [package.version for package in self.conda_packages if package.name == "python"]
        stated += [self.venv_settings.get(key, "") for key in ("version_info", "version")]
        stated += [str(self._given_version)]
        stated += [site.parent.name.removeprefix("python") for site in self._all_sites]
        return next((Version(found[0]) for text in stated if (found := re.match(r"\d\.\d+", text))), None)

    @cached_property
    def _all_sites(self) -> list[Path]:
        """conda links lib/python3.1 to 3.10, and a venv lib64 to lib."""
        return list(dict.fromkeys(path.resolve() for pattern in _SITES for path in sorted(self.path.glob(pattern))))

    @cached_property
    def sites(self) -> list[Path]:
        """Its own site-packages folders, without any that an earlier Python left behind."""
        if not self.python_version:
            return self._all_sites
        names = (f"python{self.python_version}", "Lib", "lib")
        return [site for site in self._all_sites if site.parent.name.rstrip("t") in names]

    @cached_property
    def base(self) -> "Prefix | None":
        """The environment whose packages a venv sees under its own, if it was made with --system-site-packages."""
        settings = self.venv_settings
        if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
            return None
        home = Path(settings["home"])
        base = Prefix(home.parent if home.name == "bin" else home, python_version=self.python_version)
        return base if base.sites else None

    @cached_property
    def _records(self) -> dict[Path, CondaPackage | None]:
        return {path: CondaPackage.read(path) for path in sorted(self.path.glob("conda-meta/*.json"))}

    @cached_property
    def conda_packages(self) -> list[CondaPackage]:
        return [package for package in self._records.values() if package]

    @property
    def damaged_records(self) -> list[Path]:
        """The files in conda-meta that cannot be read as a package's record."""
        return [path for path, package in self._records.items() if package is None]

    @cached_property
    def _distributions(self) -> list[Distribution]:
        infos = (info for site in self.sites for info in sorted(site.glob("*-info")))
        return [distribution for distribution in map(Distribution.read, infos) if distribution]

    @cached_property
    def pip_packages(self) -> list[Distribution]:
        """The distributions that conda did not install. A name comes twice where an old version was left behind."""
        return [distribution for distribution in self._distributions if not self._is_condas(distribution)]

    @property
    def packages(self) -> list[InstalledPackage]:
        """Each thing that an installer can add or remove: conda's packages, then pip's."""
        return [*self.conda_packages, *self.pip_packages]

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """What Python finds in its own site-packages, conda's included, by the names that an index uses."""
        return {distribution.name: distribution for distribution in (*self._distributions, *self.pip_packages)}

    def conda_owner(self, name: str) -> CondaPackage | None:
        """The conda package that installed the distribution of this name, even if pip has since replaced it."""
        return self._owners_by_name.get(name)

    @cached_property
    def _owners_by_name(self) -> dict[str, CondaPackage]:
        return {canonicalize_name(info.partition("-")[0]): package for info, package in self._info_owners.items()}

    @cached_property
    def _info_owners(self) -> dict[str, CondaPackage]:
        """The name of each info folder that conda installed, with its package."""
        owners = {}
        for package in self.conda_packages:
            for file in package.record.get("files") or ():
                if "-info" in file and (found := _INFO.search(file)):
                    owners[found[1]] = package
        return owners

    def _is_condas(self, distribution: Distribution) -> bool:
        """pip may have put the same version over conda's, and old conda packages also name pip as their installer."""
        if distribution.installer == "conda":
            return True
        if (owner := self._info_owners.get(distribution.info.name)) is None:
            return False
        for row in (owner.record.get("paths_data") or {}).get("paths") or ():
            found = _INFO.search(row["_path"]) if distribution.info.name in row["_path"] else None
            if found and found[2] and row.get("sha256") and (file := distribution.info / found[2]).is_file():
                if hashlib.sha256(file.read_bytes()).hexdigest() not in (row["sha256"], row.get("sha256_in_prefix")):
                    return False
        return True

    @cached_property
    def requested(self) -> set[str]:
        """The keys of the packages that the user installed by name, as far as their installers noted that.

        pip marks each one, and conda keeps a history. uv marks everything, so of its packages those count that no other
        needs. In envsolve's own environments, `state.asked` has the request itself.
        """
        needed, by_name = self._needed(), self.conda_history()
        keys = {one.key for one in self.conda_packages if one.name in by_name or one.record.get("requested_specs")}
        for package in self.pip_packages:
            if package.name not in needed or (package.installer == "pip" and (package.info / "REQUESTED").exists()):
                keys.add(package.key)
        return keys

    def _needed(self) -> set[str]:
        """The distributions that another needs, always or under an extra that one asks for: `cuda-toolkit[cufft]`."""
        needed, asked = set(), set[tuple[str, str]]()
        waiting = [(one, "") for one in self._distributions]
        while waiting:
            user, extra = waiting.pop()
            for need in user.requirements:
                under = set(map(canonicalize_name, _EXTRA.findall(str(need.marker))))
                if under and extra not in under:
                    continue
                needed.add(need.name)
                new = {(need.name, canonicalize_name(name)) for name in need.extras} - asked
                asked |= new
                waiting += [(self.distributions[name], more) for name, more in new if name in self.distributions]
        return needed

    def conda_history(self) -> set[str]:
        """The conda packages that were asked for by name, and not removed since."""
        names: set[str] = set()
        for action, specs in _HISTORY.findall(text_of(self.path / "conda-meta" / "history")):
            listed = set(re.findall(r"""(?:^|,\s*)['"](?:[^'":]*::)?([\w.-]+)""", specs))
            names = names - listed if action in ("remove", "uninstall") else names | listed
        return names

    def activation(self, outside: Mapping[str, str] = os.environ) -> dict[str, str]:
        """All the variables of a process that has `outside`, once the environment is activated.

        This runs the activation scripts of conda's packages. Raises InputError if there is no Python.
        """
        return variables_in(self.path, self.python, outside)

    def isolated_activation(self) -> dict[str, str]:
        """The variables for a check: those of the environment, and none of a job that this process may be part of."""
        return isolated_variables_in(self.path, self.python)
