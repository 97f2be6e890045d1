"""The table of releases that refuse the binaries which were compiled against earlier ones."""

from dataclasses import dataclass
from datetime import date

from packaging.version import Version

from envsolve.database.schema import Fact


@dataclass(frozen=True, kw_only=True)
class CApiBreak(Fact):
    """Texts in a binary show whether it uses the package's C API, and whether it was compiled for the new one."""

    package: str
    version: Version
    used: str  # in every binary that checks the C API as it is loaded
    adapted: str  # in those that work with this version
    until: date  # a later wheel is taken to be adapted, and is not read
