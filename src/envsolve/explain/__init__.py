"""Names the cause of a failed build, install or import, from its log."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from envsolve.database import Database
from envsolve.explain.cause import Cause
from envsolve.explain.command import LockChange, offer
from envsolve.explain.diagnosis import Diagnosis, from_signature
from envsolve.explain.fallbacks import find_fallback_to_none
from envsolve.explain.history import ReleaseReader
from envsolve.explain.hits import Clues, Hit, find_errors, is_extension, overlap
from envsolve.explain.imports import find_failed_import, find_undefined_name
from envsolve.explain.log import REACH, Log, read_log
from envsolve.explain.member_causes import MemberDiagnoser
from envsolve.explain.members import find_member_errors
from envsolve.explain.missing import find_missing_names
from envsolve.explain.name_causes import NameDiagnoser
from envsolve.explain.parties import entry_frame, parties, project_in_source_path
from envsolve.explain.projects import PrefixContents, Projects
from envsolve.explain.published import with_published_files
from envsolve.explain.sides import Sides
from envsolve.explain.syntax import find_syntax_errors
from envsolve.explain.traceback import frames_before
from envsolve.model import PYTHON
from envsolve.model.versions import admits

__all__ = ["Cause", "PrefixContents", "ReleaseReader", "bounds_that_mend", "explain", "read_log", "repair_command"]

_ORDER = ("error", "symptom", "general", "fallback", "build", "warning")
_BESIDE_A_BUILD = ("symptom", "fallback")  # kinds that may not be what stopped it
_MATCHES_AT_EACH_END = 10  # of one row that are looked into, since each costs a reading of its traceback
_MOST_NAMES = 3  # missing names that are explained; later ones mostly follow from these


def explain(
    text: str, db: Database, *, prefix: PrefixContents | None = None, releases: ReleaseReader | None = None
) -> list[Cause]:
    """The known causes in a log, likeliest first.

    `prefix` is the environment that the log comes from. Without `releases`, nothing is looked up on an index.
    """
    explainer = _Explainer(Log(text), db, prefix, releases or ReleaseReader())
    return [explainer.cause(found) for found in _likeliest(explainer.diagnoses())]


def bounds_that_mend(
    text: str, db: Database, prefix: PrefixContents, releases: ReleaseReader
) -> dict[str, SpecifierSet]:
    """The projects that the causes in a log would move or add in its environment, each with the releases to take."""
    explainer, bounds = _Explainer(Log(text), db, prefix, releases), dict[str, SpecifierSet]()
    for found in _likeliest(explainer.diagnoses()):
        for name, bound in found.diagnosis.change.bounds.items() if found.diagnosis.change else ():
            version = prefix.versions.get(name)
            is_met = version is not None and admits(bound, version)
            if not is_met and name != PYTHON and explainer.projects.is_known(name):
                bounds.setdefault(name, bound)
    return bounds


def repair_command(prefix: PrefixContents) -> str:
    """The command that mends an environment in place."""
    path = str(prefix.path)
    return shlex.join(["envsolve", "repair", f"./{path}" if path.startswith("-") else path])


@dataclass(frozen=True)
class _Placed:
    """A diagnosis, with the stretch of the log that it explains and the values that hold there."""

    diagnosis: Diagnosis
    start: int
    end: int
    values: Mapping[str, str]
    is_of_name: bool = False  # Python itself has said which module or name is missing

    @property
    def is_vague(self) -> bool:
        """Whether it says less than others of its kind: a failed build with no command, or a mere wording."""
        if self.diagnosis.kind == "build":
            return self.diagnosis.change is None
        return self.diagnosis.kind == "fallback" and not self.is_of_name


def _rank(one: _Placed) -> tuple[int, bool, int]:
    return _ORDER.index(one.diagnosis.kind), one.is_vague, one.start


def _likeliest(found: list[_Placed]) -> list[_Placed]:
    """By kind, and then in the log's order; each id and each stretch of the log once."""
    kept: list[_Placed] = []
    for one in sorted(found, key=_rank):
        if any(one.diagnosis.id == other.diagnosis.id or overlap(one, other) for other in kept):
            continue
        if one.diagnosis.kind == "fallback" and kept:
            continue
        if one.diagnosis.kind == "build" and any(other.diagnosis.kind not in _BESIDE_A_BUILD for other in kept):
            continue  # "a build failed" adds nothing to the error that stopped it
        kept.append(one)
    return kept


class _Explainer:
    def __init__(self, log: Log, db: Database, prefix: PrefixContents | None, releases: ReleaseReader) -> None:
        self.log, self.db, self.prefix, self.releases = log, db, prefix, releases
        self.projects = Projects(log, db, prefix, releases)
        self.clues = Clues(log, db)

    def diagnoses(self) -> list[_Placed]:
        hits = find_errors(self.log, self.db)
        by_row = defaultdict(list)
        for hit in hits:
            if hit.signature.kind != "decoy":
                by_row[hit.signature.id].append(hit)
        found = [placed for own in by_row.values() if (placed := self._best_match(own))]
        particular = [hit for hit in hits if not hit.signature.yields]
        found += self._missing_names(particular) + self._members(particular)
        found += self._placed(find_syntax_errors(self.log, self.projects))
        if all(placed.diagnosis.kind == "fallback" for placed in found):
            found += self._placed(find_undefined_name(self.log, self.projects, self.releases))
            found += self._placed(find_fallback_to_none(self.log, self.projects, self.releases))
            failed = self._placed(find_failed_import(self.log, self.projects, self.releases))
            found += [one for one in failed if not any(overlap(one, other) for other in found)]  # its words say more
        return found

    def cause(self, placed: _Placed) -> Cause:
        diagnosis, change = placed.diagnosis, placed.diagnosis.change
        advice, command, repair = diagnosis.advice, "", ""
        if change:
            offered = offer(self._with_entry_package(change, placed), placed.values, self.db)
            if diagnosis.kind == "build" and not offered.keeps_gpu:
                advice = ""  # which was to take a binary
            if offered.command and change.left_out:
                advice += f" Add {' and '.join(change.left_out)} to the command, from the source that you trust for it."
            advice, command = f"{advice} {offered.lead_in}".strip(), offered.command
        if self.prefix and change and command and self._is_repairable(placed, change):
            repair = repair_command(self.prefix)
        line = self.log.quote(placed.start, placed.end)
        return Cause(
            id=diagnosis.id, summary=diagnosis.summary, line=line, advice=advice, command=command, repair=repair
        )

    def _with_entry_package(self, change: LockChange, placed: _Placed) -> LockChange:
        """The fault may lie deep in the traceback, and the code still needs the package that it began with."""
        frame = entry_frame(frames_before(self.log.text, placed.start))
        if frame is None or "building" in placed.values:
            return change
        entry = self.projects.name_of(frame.module, frame.file)
        twins = {entry, *self.db.module_map.providers(frame.module)}  # as onnxruntime and onnxruntime-gpu are
        if twins & {*change.names, placed.values.get("framework")}:
            return change
        if not self.projects.is_known(entry) or is_extension(entry, self.db):  # a build of that may not fit the change
            return change
        return replace(change, specs=(entry, *change.specs))

    def _is_repairable(self, placed: _Placed, change: LockChange) -> bool:
        """repair sees only what is installed, so neither the user's code nor a failed build. It keeps Python."""
        if not placed.diagnosis.in_packages or "building" in placed.values:
            return False
        python = self.projects.installed_version(PYTHON)
        return python is None or change.admits_python(python, self.db)

    def _best_match(self, hits: list[Hit]) -> _Placed | None:
        """The first match of a row that counts; or the first that shows the package at fault, if one does."""
        if len(hits) > 2 * _MATCHES_AT_EACH_END:
            hits = hits[:_MATCHES_AT_EACH_END] + hits[-_MATCHES_AT_EACH_END:]
        counted = list(self._that_count(hits))
        if not counted:
            return None
        hit, values = next((pair for pair in counted if "culprit" in pair[1]), counted[0])
        diagnosis = from_signature(hit.signature, values, self.projects)
        if hit.signature.list_wheels:
            diagnosis = with_published_files(diagnosis, values, self.projects, self.releases, self.db)
        return _Placed(diagnosis, hit.start, hit.end, values)

    def _that_count(self, hits: list[Hit]) -> Iterator[tuple[Hit, dict[str, str]]]:
        for hit in hits:
            row = hit.signature
            if row.kind == "warning" and self.clues.error_after(hit.end):
                continue
            values = self._values_at(hit.start, hit.end) | dict(hit.values)
            frames = frames_before(self.log.text, hit.start)
            if row.detect and not frames and (source := self._source_of(hit)):
                values = {"user": source} | values
            values |= parties(values, frames, self.projects, self.db)
            if row.known and not is_extension(values.get("package", ""), self.db):
                continue
            if values.keys() >= set(row.requires):
                yield hit, values

    def _source_of(self, hit: Hit) -> str:
        """The project whose C++ or CUDA source a GPU error names."""
        return project_in_source_path(self.log.text[max(0, hit.start - REACH) : hit.end + REACH], self.db)

    def _missing_names(self, taken: list[Hit]) -> list[_Placed]:
        """The causes of the missing modules and names, other than those whose words a particular row has matched."""
        found = []
        errors = find_missing_names(self.log, self.db.module_aliases)
        last_raised = max((missing.start for missing in errors if missing.frames), default=-1)
        for missing in errors:
            is_survived = not (missing.frames or missing.names_exception) and missing.start < last_raised
            if is_survived or any(overlap(missing, hit) for hit in taken):
                continue
            values = self._values_at(missing.start, missing.end)
            sides = Sides(missing, values, self.projects)
            diagnosis = NameDiagnoser(missing, sides, self.projects, self.releases, self.db).diagnose()
            if diagnosis and not (diagnosis.kind == "warning" and self.clues.error_after(missing.end)):
                found.append(_Placed(diagnosis, missing.start, missing.end, values, is_of_name=True))
            if len(found) == _MOST_NAMES:
                break
        return found

    def _members(self, taken: list[Hit]) -> list[_Placed]:
        """The cause of the first missing attribute or refused call that has one."""
        errors = [error for error in find_member_errors(self.log) if not any(overlap(error, hit) for hit in taken)]
        for error in errors[:_MOST_NAMES]:
            if diagnosis := MemberDiagnoser(error, self.projects, self.releases, self.db).diagnose():
                return [_Placed(diagnosis, error.start, error.end, self._values_at(error.start, error.end))]
        return []

    def _placed(self, found: Iterable[tuple[Diagnosis, int, int]]) -> list[_Placed]:
        return [_Placed(diagnosis, start, end, self._values_at(start, end)) for diagnosis, start, end in found]

    def _values_at(self, start: int, end: int) -> dict[str, str]:
        """What the clues say; but the environment, where there is one, knows its torch better than the log."""
        values = self.clues.near(start, end)
        if torch := self.projects.installed_version(self.db.root):
            values["torch"] = torch.base_version
        elif self.prefix and not self.log.has(["torch", "Torch"]):
            values["without_torch"] = "yes"
        return values
