"""The changes of a repair, and what each costs the user."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from envsolve.environment.prefix import Distribution
from envsolve.model import Reason, Runtime, because
from envsolve.sources.series import series_of
from envsolve.workflows.repair.catalog import PYTHON_KEYS
from envsolve.workflows.repair.judge import Judge
from envsolve.workflows.repair.selection import Member, ReleaseSelection, installed_at

# A change to a small dependency costs 1. The rest only says which of two repairs of about one size is the better.
NAMED = 0.4  # the user installed it by name
OUTERMOST = 0.5  # and no other package needs it, so the user's own code does
FRAMEWORK = 5.0
SAME_VERSION = 0.5  # in place of 1
GPU_LIBRARY = 0.02  # in place of 1, since it comes and goes with its framework
BYTES_A_POINT = 200_000_000  # of download, up to 2 points
EACH_SERIES = 0.02  # that a package moves across, up to 10
LATEST = 0.15  # less for what was installed last, since that is what broke the environment


@dataclass(frozen=True, kw_only=True)
class PlannedChange:
    """One package of a plan."""

    key: str
    before: str  # its version; empty if it is added
    after: str  # empty if it is removed, and the same as `before` if it is installed again
    size: int = 0  # of its download
    build: str = ""  # conda's build string
    origin: str = ""  # the source that it comes from
    url: str = ""
    mends: tuple[Reason, ...] = ()

    @property
    def name(self) -> str:
        return self.key.removeprefix("conda::")

    @property
    def manager(self) -> str:
        return "pip" if self.name == self.key else "conda"


def change_of(before: Member | None, after: Member | None, size: int, mends: Collection[Reason]) -> PlannedChange:
    """The change from one member to another. At most one of them is None."""
    if after is None:
        assert before
        return PlannedChange(key=before.key, before=before.version, after="", mends=tuple(mends))
    return PlannedChange(
        key=after.key,
        before=before.version if before else "",
        after=after.version,
        size=size,
        build=after.build,
        origin=after.package.origin,
        url=after.package.url,
        mends=tuple(mends),
    )


class Costs:
    """Says which packages may change, and weighs the changes."""

    def __init__(self, judge: Judge, keep: Collection[str]) -> None:
        """`keep` has the keys that the user pinned."""
        self.judge, self.installed, self.keep = judge, judge.installed, keep
        self.catalog, self.db = judge.catalog, judge.db

    def why_fixed(self, key: str) -> Reason | None:
        """Why an installed package must stay as it is; None if it may change."""
        if (member := self.installed.members.get(key)) is None:
            return None
        name, installed = member.package.name, member.installed
        if key in PYTHON_KEYS:
            return because("repair-python-stays")
        if key in self.keep:
            return because("repair-kept", name)
        if isinstance(installed, Distribution) and (installed.local or installed.info.suffix != ".dist-info"):
            return because("repair-local", name)
        return None if self.catalog.is_listed(member) else because("repair-unlisted", name, version=member.version)

    def is_gpu_library(self, name: str) -> bool:
        """Whether a package is one of the wheels that a framework's GPU build brings with it."""
        return name in self.db.library_wheels or (name.startswith("nvidia-") and Runtime.of_name(name) is not None)

    def of(self, selection: ReleaseSelection) -> float:
        """The cost of all the changes that lead to a selection."""
        return sum(self._of_change(before, after) for before, after in self.installed.differences(selection))

    def least(self, key: str) -> float:
        """The least that moving a package to another release can cost."""
        if self.is_gpu_library(key):
            return GPU_LIBRARY
        if (member := self.installed.members.get(key)) is None:
            return 1 + FRAMEWORK * (key in self.db.frameworks)
        cost = 1 + FRAMEWORK * (member.name in self.db.frameworks) - LATEST * self._lateness[key]
        if self.judge.is_named(member):
            cost += NAMED if member in self._needed else NAMED + OUTERMOST
        return cost

    def _of_change(self, before: Member | None, after: Member | None) -> float:
        if after is None:
            assert before
            return self._of_removal(before)
        if self.is_gpu_library(after.key):
            return GPU_LIBRARY
        download = min((after.package.size or 0) / BYTES_A_POINT, 2)
        if before is None:
            return self.least(after.key) + download
        if before.version == after.version and after.name not in self.db.frameworks:
            return SAME_VERSION + download
        return self.least(after.key) + download + EACH_SERIES * min(_distance(before, after), 10)

    def _of_removal(self, member: Member) -> float:
        if self.installed.hidden_by(member):  # conda's comes back, and the two together are one change
            return SAME_VERSION - LATEST
        row, target = self.db.wheel_info(member.name, member.release), self.catalog.target
        loses_the_gpu = bool(row and row.loads and (target.gpus or target.driver))
        is_needed = member in self._needed and not self.is_gpu_library(member.key)
        return self.least(member.key) + loses_the_gpu + is_needed

    @cached_property
    def _needed(self) -> set[Member]:
        return {member for providers in self.judge.providers(self.installed).values() for member in providers}

    @cached_property
    def _lateness(self) -> dict[str, float]:
        """By each key, 0 for the package that was installed first and 1 for the last."""
        times = {member.key: installed_at(member.installed) for member in self.installed if member.installed}
        first, last = min(times.values()), max(times.values())
        return {key: (time - first) / max(last - first, 1e-3) for key, time in times.items()}


def _distance(one: Member, other: Member) -> int:
    """Roughly how many series lie between two releases. Another major version counts as five."""
    (major, minor), (other_major, other_minor) = series_of(one.release)[:2], series_of(other.release)[:2]
    return 5 * abs(major - other_major) if major != other_major else abs(minor - other_minor)
