"""Finds the faults of a selection that show in what its packages declare. Nothing is installed or run."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envsolve.audit import Subject, audit
from envsolve.environment.prefix import Distribution
from envsolve.model import Build
from envsolve.model.finding import Finding
from envsolve.model.versions import minor
from envsolve.workflows.repair.catalog import Catalog, meets
from envsolve.workflows.repair.faults import Audited, Fault, UnmetNeed
from envsolve.workflows.repair.selection import CONDA, Member, ReleaseSelection

# Findings that warn about a lock before it is installed. Once it is, its imports show whether it works.
_FOR_LOCKS = ("pre-release", "source-build", "namesake", "failed-run")


class Judge:
    """Judges the selections that could take the place of the installed one."""

    def __init__(self, installed: ReleaseSelection, catalog: Catalog, label: str) -> None:
        """`label` is the installed framework's, such as cu121."""
        self.installed, self.catalog, self.db, self.label = installed, catalog, catalog.db, label
        self._audited: dict[ReleaseSelection, list[Audited]] = {}

    def faults(self, selection: ReleaseSelection) -> list[Fault]:
        """Audit's findings, then the unmet requirements."""
        extras = self.extras(selection)
        own = (member for member in selection.in_effect if not self._is_of_base(member))
        unmet = [fault for member in own for fault in self._unmet(member, extras[member.key], selection)]
        return [*self.audited(selection), *unmet]

    def is_installer(self, name: str) -> bool:
        """Whether a package is there to install others. A new venv has some, marked as if the user had named them."""
        return name in self.db.module_map.installers or name in ("setuptools", "wheel")

    def is_named(self, member: Member) -> bool:
        """Whether the user chose a package, and so may have code that is written for it."""
        return member.key in self.catalog.prefix.requested and not self.is_installer(member.name)

    def _is_of_base(self, member: Member) -> bool:
        """A venv that sees its base's packages does not answer for them."""
        return member.is_installed and member.key in self._base_keys

    @cached_property
    def _base_keys(self) -> set[str]:
        prefix = self.catalog.prefix
        inherited = {package.key for package in prefix.base.packages} if prefix.base else set()
        return inherited - {package.key for package in prefix.packages}

    def _subject(self, selection: ReleaseSelection) -> Subject:
        root = selection.find(self.db.root)
        return Subject(
            packages=[member.package for member in selection.in_effect],
            target=self.catalog.target,
            db=self.db,
            python=minor(self.catalog.interpreter.python),
            label=self.label if root and root.is_installed else "",
        )

    def root(self, selection: ReleaseSelection) -> Build | None:
        """A selection's build of the framework."""
        return self._subject(selection).root

    def audited(self, selection: ReleaseSelection) -> list[Audited]:
        """Audit's findings, less those that do no harm on this target."""
        if selection not in self._audited:
            findings = audit(self._subject(selection))
            self._audited[selection] = [Audited(finding) for finding in findings if self._does_harm(finding)]
        return self._audited[selection]

    def _does_harm(self, finding: Finding) -> bool:
        if finding.id in _FOR_LOCKS:
            return False
        target = self.catalog.target
        # On a machine with no GPU, a CPU build is the right one, whatever lies beside it.
        return finding.id != "cpu-torch" or bool(target.gpus or target.driver)

    def extras(self, selection: ReleaseSelection) -> Mapping[str, frozenset[str]]:
        """By each member's key, its extras that other members ask for."""
        extras = {member.key: frozenset[str]() for member in selection}
        waiting = list(selection.in_effect)
        while waiting:
            user = waiting.pop()
            for need in self.catalog.needs(user, extras[user.key]):
                asked = {canonicalize_name(extra) for extra in need.extras}
                if asked and (provider := selection.find(need.name)) and not asked <= extras[provider.key]:
                    extras[provider.key] |= asked
                    waiting.append(provider)
        return extras

    def providers(self, selection: ReleaseSelection) -> dict[Member, list[Member]]:
        """For each member, the members that it needs."""
        extras, graph = self.extras(selection), {}
        for user in selection.in_effect:
            found = (selection.find(need.name) for need in self.catalog.needs(user, extras[user.key]))
            graph[user] = [member for member in found if member and member != user]
        return graph

    def unmet_needs(self, user: Member, selection: ReleaseSelection) -> list[UnmetNeed]:
        """One member's unmet requirements."""
        return list(self._unmet(user, self.extras(selection)[user.key], selection))

    def _unmet(self, user: Member, extras: frozenset[str], selection: ReleaseSelection) -> Iterator[UnmetNeed]:
        for need in self.catalog.needs(user, extras):
            provider = selection.find(need.name)
            if provider is None and not self.has_stand_in(need.name, selection):
                yield UnmetNeed(user, need, None)
            elif provider and not meets(provider, need) and self._is_comparable(user, need, provider):
                yield UnmetNeed(user, need, provider)

    def _is_comparable(self, user: Member, need: Requirement, provider: Member) -> bool:
        """conda orders some versions otherwise than pip does, and a conda package's version may not be its module's."""
        if user.is_conda and provider.is_conda:
            return not provider.name.startswith(CONDA) and provider.is_installed and user.is_installed
        own = self.catalog.prefix.distributions.get(provider.name) if provider.is_installed else None
        return not (own and need.specifier.contains(own.version, prereleases=True))

    def has_stand_in(self, name: str, selection: ReleaseSelection) -> bool:
        """Whether another member provides a project's modules, as opencv-python-headless does opencv-python's."""
        if (owner := self.catalog.prefix.conda_owner(name)) and owner.key in selection.members:
            return True
        if f"{CONDA}{self.db.conda_name(name)}" in selection.members:
            return True
        return any(name in self.projects_like(member) for member in selection)

    def projects_like(self, member: Member) -> set[str]:
        """The projects that are known to provide the same modules as an installed wheel."""
        was = self.installed.find(member.name)
        modules = was.installed.modules if was and isinstance(was.installed, Distribution) else []
        groups = (self.db.module_map.providers(module) for module in modules)
        return {name for group in groups if member.name in group for name in group}
