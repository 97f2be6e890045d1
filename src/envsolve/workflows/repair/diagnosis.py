"""Finds what is wrong with an installed environment: in its files, in what it declares, and by importing it."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from envsolve.environment.check import check
from envsolve.environment.files import lost_files
from envsolve.environment.prefix import Prefix
from envsolve.model import Reason
from envsolve.model.finding import Finding, KeepOne, Recreate, Reinstall
from envsolve.workflows.repair import proof
from envsolve.workflows.repair.failed_import import FailedImport
from envsolve.workflows.repair.faults import Audited, DamagedFiles, Fault
from envsolve.workflows.repair.imports import ImportCheck
from envsolve.workflows.repair.judge import Judge

_CODE = re.compile(r"\.(py|pyd|dll|dylib|so(\.[\d.]+)?)$|[/\\](bin|Scripts)[/\\][^/\\]+$")
_NOT_RUN = re.compile(r"[/\\](tests?|docs?|examples?|benchmarks?)[/\\]")


@dataclass(frozen=True, kw_only=True)
class PrefixDiagnosis:
    """What a check of an environment found."""

    faults: tuple[Fault, ...] = ()
    command: str = ""  # the user's own, if the check has run one
    failing: frozenset[str] = frozenset()  # the import statements that fail
    oddities: tuple[Reason, ...] = ()  # what is irregular and does no harm, or is the machine's to mend

    @property
    def symptoms(self) -> set[Hashable]:
        """What two checks are compared by. An import that now fails further on is still the same symptom."""
        return {*self.failing, *(fault.identity for fault in self.faults if not isinstance(fault, FailedImport))}


def diagnose(judge: Judge, command: str = "") -> PrefixDiagnosis:
    """Checks the environment that a judge was made for. This imports its packages, and runs the command."""
    prefix, selection = judge.catalog.prefix, judge.installed
    if prefix.find_python() is None:
        return PrefixDiagnosis(
            faults=tuple(Audited(one) for one in check(prefix, judge.db) if one.remedy == Recreate())
        )
    damaged, harmless = [], []
    for finding in _of_files(prefix, judge):
        if _does_harm(finding, prefix, judge):
            damaged.append(DamagedFiles(finding))
        else:
            harmless.append(DamagedFiles(finding))
    import_check = ImportCheck(prefix, selection, judge)
    imports = import_check.run()
    faults = (*damaged, *judge.faults(selection), *imports.faults, *proof.faults_of(command, import_check))
    at_fault = {name for fault in faults for name in fault.parties}
    oddities = [oddity.reason for oddity in harmless if at_fault.isdisjoint(oddity.parties)]
    return PrefixDiagnosis(
        faults=faults, command=command, failing=frozenset(imports.failing), oddities=(*oddities, *imports.oddities)
    )


def _of_files(prefix: Prefix, judge: Judge) -> Iterator[Finding]:
    """The findings that only the files show. The judge finds the others in any selection."""
    declared = {fault.identity for fault in judge.audited(judge.installed)}
    for finding in check(prefix, judge.db, judge.catalog.target):
        remedy = finding.remedy
        if isinstance(remedy, Reinstall | KeepOne) and (finding.id, finding.subject) not in declared:
            yield finding


def _does_harm(finding: Finding, prefix: Prefix, judge: Judge) -> bool:
    remedy, selection = finding.remedy, judge.installed
    if isinstance(remedy, Reinstall):  # images are often slimmed by deleting tests, headers and manuals
        lost = (path.removeprefix(str(prefix.path)) for key in remedy.keys for path in lost_files(prefix)[key])
        return any(_CODE.search(path) and not _NOT_RUN.search(path) for path in lost)
    assert isinstance(remedy, KeepOne)
    members = [selection.members[key] for key in remedy.keys if key in selection.members]
    if len({member.name for member in members}) == 1:  # if pip removed conda's copy first, the files are all pip's
        infos = (info for site in prefix.sites for info in site.glob("*-info"))
        return sum(canonicalize_name(info.name.partition("-")[0]) == members[0].name for info in infos) > 1
    needed = {member for providers in judge.providers(selection).values() for member in providers}
    return not needed.issuperset(members)  # else removing either would leave a requirement unmet
