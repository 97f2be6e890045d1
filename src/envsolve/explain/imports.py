"""The causes of last resort: errors that lie within a package, whatever their words, and so not in the user's code."""

import re
from collections.abc import Iterator

from envsolve.explain import parties
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import ReleaseReader
from envsolve.explain.log import Log
from envsolve.explain.moves import adding, proving
from envsolve.explain.projects import Projects
from envsolve.explain.traceback import Frame, frames_before
from envsolve.explain.wrong_copies import namesake
from envsolve.names import is_stdlib

# Not OSError and its kin, nor KeyError: those come of files, the network and variables as often as of packages.
_ERROR = re.compile(r"\b(?:Attribute|Type|Import|Name|Value|Runtime|Assertion|System|AlreadyExists)Error: ")
_UNDEFINED = re.compile(r"NameError: name '(?P<name>\w{1,80})' is not defined", re.ASCII)


def find_failed_import(log: Log, projects: Projects, releases: ReleaseReader) -> Iterator[tuple[Diagnosis, int, int]]:
    """The cause of the log's last error, with its stretch of the log, if that stopped the import of a package."""
    for found in list(log.matches(_ERROR, log.windows(["Error: "])))[-1:]:
        frames = frames_before(log.text, found.start())
        if (importing := parties.being_imported(frames)) is None:
            continue
        user = projects.name_of(importing.module, importing.file)
        is_lone_file = "/" not in importing.file
        if (
            is_lone_file
            and projects.has_namesake(importing.module)
            and not releases.has_file(user, importing.file, None)
        ):
            yield namesake(importing.module, user, is_certain=True), *found.span()
            continue
        inner = parties.packages_passed(frames, projects)[0]
        summary = f"{projects.label(user)} fails while it is imported. Most often a package that it needs is from "
        summary += "another time, or its files are of two releases."
        if inner != user:
            summary = f"{projects.label(user)} fails while it is imported, in a call into {projects.label(inner)}. "
            summary += "Most often the two are from different times."
        advice = f"Install {user} afresh with what it needs from the same time, as a lock does."
        change = proving(projects.specs_keeping(user))
        yield (
            Diagnosis(id="failed-import", kind="general", summary=summary, advice=advice, change=change),
            *found.span(),
        )


def find_undefined_name(log: Log, projects: Projects, releases: ReleaseReader) -> Iterator[tuple[Diagnosis, int, int]]:
    """The cause of a NameError in a package's own code, with its stretch of the log."""
    for found in list(log.matches(_UNDEFINED, log.windows(["NameError"])))[-1:]:
        frame = next(iter(frames_before(log.text, found.start())), None)
        if frame is None or not frame.module:
            continue
        user = projects.name_of(frame.module, frame.file)
        yield _undefined(found["name"], frame, user, projects, releases), *found.span()


def _undefined(name: str, frame: Frame, user: str, projects: Projects, releases: ReleaseReader) -> Diagnosis:
    """Most often the file imports the name under a condition, or in a `try`. Its source says from where."""
    summary = f"{projects.label(user)} uses {name} without having defined it. "
    origin = releases.origin(user, frame.module, name, projects.version_of(user)) if projects.may_offer(user) else ""
    needed = projects.name_of(origin) if origin and not is_stdlib(origin) else ""
    if needed in ("", user):
        summary += "Most often it imports that only beside an optional package, or a newer one than is installed."
        advice = f"See where {frame.file} imports it, and install that package; or take another release of {user}."
        return Diagnosis(id="undefined-name", kind="fallback", summary=summary, advice=advice)
    summary += f"It takes that from {needed}, which is missing, too old, or fails to import."
    advice = f"Install or upgrade {needed}. If it is there already, import it alone to see why it fails."
    change = adding(needed, user, projects)
    return Diagnosis(
        id="undefined-name", kind="general", summary=summary, advice=advice, change=change, in_packages=False
    )
