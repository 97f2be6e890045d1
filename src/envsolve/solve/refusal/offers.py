"""An alternative as the user would type it: with the same files, and the lines of theirs that it changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from envsolve.database import Database
from envsolve.errors import InputError
from envsolve.inputs import build_request
from envsolve.model import COMMAND_LINE, PYTHON, Alternative, Arguments, Reason, Request, Spec, because
from envsolve.model.alternative import Difference
from envsolve.model.reason import GpuBuild
from envsolve.model.versions import admits, parse
from envsolve.solve.loop.amendments import WillFail
from envsolve.solve.loop.variants import is_plain_in_a_file, names_a_gpu
from envsolve.solve.refusal import difference
from envsolve.solve.refusal.pins import in_file
from envsolve.solve.search.history import Found


def offer(
    refused: Request, request: Request, changes: Sequence[Reason], found: Found, culprits: Sequence[str]
) -> Alternative:
    """`request` is `refused` with `changes`, and `found` its solution. The versions of `culprits` are shown too."""
    db = found.problem.db
    locked = {db.name_of(package): package.version for package in found.solution.packages}
    at_fault = [*(change.subject for change in changes), *culprits]
    edits = list(_edits(refused, request, locked, db))
    stack = list(_versions(found, locked, at_fault))
    warning = next((made.reason for made in found.problem.made(WillFail)), None)
    summary = because("offer", changes=changes, stack=stack, edits=edits, warning=warning)
    changed = difference.between(refused, request, db)
    if not refused.arguments.files or refused.arguments.manifest:
        return Alternative(args=_spelt_out(request, found), summary=summary, difference=changed)
    if args := _with_files(refused, request, changed, db):
        return Alternative(args=tuple(args), summary=summary, difference=changed)
    return Alternative(args=_spelt_out(request, found), summary=summary)


def _spelt_out(request: Request, found: Found) -> tuple[str, ...]:
    """A request as words, with no file. A file's plain jax may have its GPU build, but `pypi::jax` never does."""
    on_gpu = {made.reason.subject for made in found.problem.trace if isinstance(made.reason, GpuBuild)}
    specs = tuple(
        replace(spec, namespace="any") if spec.name in on_gpu and is_plain_in_a_file(spec, request) else spec
        for spec in request.specs
    )
    return tuple(replace(request, specs=specs).args())


def _versions(found: Found, locked: Mapping[str, str], at_fault: Sequence[str]) -> Iterator[str]:
    """The stack of a solution, and the packages at fault among those that were asked for."""
    request, stack, db = found.problem.request, found.problem.stack, found.problem.db
    if stack.framework:
        yield f"{stack.framework} {locked[stack.framework]}"
    if stack.runtime.version and (stack.framework or names_a_gpu(request)):
        yield f"{stack.runtime.kind} {stack.runtime.version}"
    yield f"{PYTHON} {locked.get(PYTHON, stack.python)}"
    companions = (name for name in request.wanted if db.info(name).companion)
    for name in dict.fromkeys([*companions, *at_fault]):
        if name in request.wanted and name in locked and name not in (stack.framework, PYTHON):
            yield f"{name} {locked[name]}"


def _changed_in_files(refused: Request, request: Request) -> list[Spec]:
    """The specs of the user's files that an alternative does not keep."""
    return [spec for spec in refused.specs if in_file(spec) and spec not in request.specs]


def _edits(refused: Request, request: Request, locked: Mapping[str, str], db: Database) -> Iterator[Reason]:
    for old in _changed_in_files(refused, request):
        line = f"{old.name}{old.specifier}"
        new = next((spec for spec in request.specs if spec.name in (old.name, db.canonical(old.name))), None)
        if new and new.namespace != old.namespace:
            yield because("move-line", old.name, place=old.origin, old=line)
        elif not (new and old.name in locked):
            yield because("drop-line", old.name, place=old.origin, old=line)
        elif not _can_stay(old, new, locked[old.name]):
            yield because("edit-line", old.name, place=old.origin, old=line, version=locked[old.name])


def _can_stay(old: Spec, new: Spec, locked: str) -> bool:
    """Whether a file's line allows what was locked, as a loose one does beside the pin that had to go."""
    version = parse(locked)
    return version is not None and admits(old.specifier, version) and (old.extras, old.url) == (new.extras, new.url)


def _with_files(refused: Request, request: Request, changed: Difference, db: Database) -> list[str] | None:
    """A command line that reads the same files, if one makes exactly this request."""
    given, edits = request.arguments, [edit for edit in changed.specs if edit.file]
    replaced = {changed.overrides.get(edit.name) for edit in edits}
    arguments = replace(
        given,
        specs=tuple(_typed(refused, request, db)),
        overrides=(*(word for word in given.overrides if word not in replaced), *(e.new for e in edits if e.new)),
        without=(*given.without, *(edit.name for edit in edits if not edit.new)),
    )
    if not _makes(arguments, request, db):
        return None
    return [*arguments.specs, *_file_options(arguments), *request.options(named_by_files=False)]


def _typed(refused: Request, request: Request, db: Database) -> Iterator[str]:
    """The words of a request that its files do not hold."""
    yield from (str(spec) for spec in request.specs if spec.origin in (COMMAND_LINE, ""))
    if not request.framework:
        yield f"{db.root}=none"
    if request.runtime and (request.runtime != refused.runtime or request.runtime.origin == COMMAND_LINE):
        yield str(request.runtime)
    if request.backend:
        yield f"backend={request.backend}"


def _makes(arguments: Arguments, request: Request, db: Database) -> bool:
    try:
        again = build_request(arguments, db)
    except InputError:
        return False
    return (set(again.specs), again.runtime) == (set(request.specs), request.runtime)


def _file_options(arguments: Arguments) -> list[str]:
    options = {
        "-f": arguments.files,
        "--extra": arguments.extras,
        "--group": arguments.groups,
        "--override": arguments.overrides,
        "--without": arguments.without,
    }
    return [word for option, values in options.items() for value in values for word in (option, value)]
