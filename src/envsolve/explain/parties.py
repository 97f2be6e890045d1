"""The packages that an error lies between, from the traceback above it."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby, takewhile

from envsolve.database import Database
from envsolve.explain.projects import Projects
from envsolve.explain.traceback import Frame
from envsolve.names import is_stdlib

_SOURCE_PATH = re.compile(r"(?<!\S)(\S+)[/\\]\w+\.(?:cc|cpp|cu|cuh|h)\b")
# These run other packages' code, so a frame of theirs is at fault only while they are being imported themselves.
_GO_BETWEENS = (
    *("torch", "nvidia", "jax_plugins", "pip", "setuptools", "pkg_resources", "_distutils_hack"),
    *("six", "lazy_loader", "wrapt", "decorator", "IPython", "ipykernel", "importlib_metadata"),
)


def user_frame(frames: Sequence[Frame], provider: str, projects: Projects) -> Frame | None:
    """The innermost frame of a package other than `provider`; None if a frame of the user's own code lies deeper."""
    for top, group in groupby(frames, key=lambda frame: frame.module.partition(".")[0]):
        if not top:
            return None
        run = [frame for frame in group if projects.name_of(frame.module) != provider]
        if run and (top not in _GO_BETWEENS or any(frame.is_importing for frame in run)):
            return run[0]
    return None


def packages_passed(frames: Sequence[Frame], projects: Projects) -> list[str]:
    """The packages that a traceback passes through below the user's own code, the innermost first."""
    passed = []
    for frame in takewhile(lambda frame: frame.module, frames):
        if frame.is_importing or frame.module.partition(".")[0] not in _GO_BETWEENS:
            passed.append(projects.name_of(frame.module, frame.file))
    return list(dict.fromkeys(passed))


def entry_frame(frames: Sequence[Frame]) -> Frame | None:
    """The frame of the package that the user's own code imported or called, through which the error was reached."""
    passed = list(takewhile(lambda frame: frame.module, frames))
    return next((frame for frame in reversed(passed) if frame.module.partition(".")[0] not in _GO_BETWEENS), None)


def being_imported(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame of a package's module that was being imported, with none of the user's own code below it."""
    installed = takewhile(lambda frame: frame.module, frames)
    return next((frame for frame in installed if frame.function == "<module>" and "__main__" not in frame.file), None)


def parties(values: Mapping[str, str], frames: Sequence[Frame], projects: Projects, db: Database) -> dict[str, str]:
    """The values that name packages, for an error with these values of its own and this traceback.

    `provider` has the module that the error names, and `user` is the package that wants it. `culprit` is the package
    whose build or binary failed, or else the user. `known_package` is the former, if an index is known to have it.
    `raiser` is the package that raised the error. `meaning` says what a GPU library's file is.
    """
    found = {}
    module = values.get("module", "")
    if module and not is_stdlib(module):
        found["provider"] = projects.name_of(module)
    if "user" in values:
        found["user"] = db.canonical(values["user"])
    elif frame := user_frame(frames, found.get("provider", ""), projects):
        found["user"] = projects.name_of(frame.module, frame.file)
    elif "framework" in values and not module:
        found["user"] = values["framework"]
    if raiser := _raiser(values, frames, projects):
        found["raiser"] = raiser
    if "package" in values:
        found["package"] = _project(values["package"], projects)
        if projects.is_known(found["package"]):
            found["known_package"] = found["package"]
    if culprit := found.get("package") or found.get("user"):
        found["culprit"] = culprit
    if meaning := _meaning(values.get("library", ""), db):
        found["meaning"] = meaning
    return found


def project_in_source_path(text: str, db: Database) -> str:
    """The well-known project that a text's path of a C++ or CUDA source file lies in, if any."""
    for path in _SOURCE_PATH.findall(text):
        for folder in re.split(r"[/\\]", path):
            providers = db.module_map.providers(folder)
            if providers and folder not in _GO_BETWEENS:
                return providers[0]
    return ""


def _raiser(values: Mapping[str, str], frames: Sequence[Frame], projects: Projects) -> str:
    """The package of the innermost frame, or else the well-known one that the exception's class is of."""
    if frames and frames[0].module:
        return projects.name_of(frames[0].module)
    project = projects.name_of(values.get("exception_module", ""))
    return project if projects.is_known(project) else ""


def _project(package: str, projects: Projects) -> str:
    """A binary's path gives its module, such as sklearn, where an installer gives the project."""
    module = package.replace("-", "_")
    names = (package, projects.name_of(module), projects.name_of(f"{module}_cuda"))
    return next(filter(projects.is_known, names), names[1])


def _meaning(file: str, db: Database) -> str:
    library, number = db.library_of(file)
    if library is None:
        return ""
    if number and library.numbered_as_cuda:
        return f"{library.title} of CUDA {number}"
    if number and library.numbered_as_itself:
        return f"{library.title} {number}"
    return library.title
