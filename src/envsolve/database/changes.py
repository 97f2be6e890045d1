"""The tables of names for explain: which a release removed or added, and which project defines a class."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import NormalizedName
from packaging.version import Version

from envsolve.database.schema import Fact

# The ids that explain gives to the causes that it works out by itself. A rule may name them.
NAME_CAUSES = (
    "removed-name",
    "added-name",
    "name-not-in-release",
    "missing-module",
    "incomplete-package",
    "hidden-package",
    "half-imported",
    "optional-name",
    "python-removed-module",
    "python-removed-name",
    "python-added-name",
    "python-2-running",
    "missing-repository",
    "namesake",
    "plugin-and-host",
    "stale-command",
    "unknown-module",
    "other-pip",
    "not-on-path",
    "not-compiled",
    "changed-member",
    "likely-changed-member",
    "outdated-override",
    "unknown-interface",
    "saved-object",
    "changed-interface",
    "newer-syntax",
    "other-python",
    "failed-import",
    "undefined-name",
    "import-fell-back",
)


@dataclass(frozen=True, kw_only=True)
class Change(Fact):
    """What one release changed. With it, explain answers offline what it would otherwise read in wheels."""

    package: NormalizedName  # or "python"
    version: Version
    removed: tuple[str, ...] = ()  # dotted names; a module stands for everything in it
    added: tuple[str, ...] = ()
    id: str = ""  # the id of the cause that explain reports; several rows may share one
    note: str = ""  # a sentence that is added to the fix

    def __post_init__(self) -> None:
        if not self.removed and not self.added:
            raise ValueError("key removed or added is missing")


@dataclass(frozen=True, kw_only=True)
class Definitions(Fact):
    """Where to look for a class or function, since Python's errors give its name without its module."""

    package: NormalizedName
    names: tuple[str, ...]  # globs


@dataclass(frozen=True, kw_only=True)
class NamingHabits(Fact):
    """What people call things in their own code."""

    aliases: Mapping[str, str] = field(default_factory=dict)  # the module that each stands for
    repositories: Mapping[str, str] = field(default_factory=dict)  # of each module that its authors put on no index
    own_modules: tuple[str, ...] = ()  # the usual names of a repository's own modules
    plugin_folders: tuple[str, ...] = ()  # in which an application keeps other people's plugins, a folder each
