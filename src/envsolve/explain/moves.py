"""The changes to a lock that mend a fault between two packages."""

from packaging.specifiers import SpecifierSet

from envsolve.explain.command import LockChange
from envsolve.explain.projects import Projects
from envsolve.model import TORCH
from envsolve.model.versions import spell


def moving(project: str, bound: SpecifierSet, user: str, projects: Projects) -> LockChange:
    """Takes a release of `project` within a bound, and keeps the package that uses it. `user` is empty for own code."""
    kept = projects.specs_keeping(user)
    left_out = (user,) if user and not kept else ()
    if user == project:
        kept = ()
    if project == TORCH:
        return LockChange(specs=kept, torch=bound, left_out=left_out)
    return LockChange(specs=(*kept, project + spell(bound)), left_out=left_out)


def adding(project: str, user: str, projects: Projects) -> LockChange | None:
    """Adds a project beside the package that uses it; none if the project is not known to be on an index."""
    if not projects.is_known(project):
        return None
    return LockChange(specs=(*projects.specs_keeping(user), project), keep_torch=project != TORCH)


def proving(specs: tuple[str, ...], *, keep_torch: bool = True) -> LockChange | None:
    """A lock that finds a working set by running it; none if the package to run cannot be named."""
    return LockChange(specs=specs, keep_torch=keep_torch, prove=True) if specs else None
