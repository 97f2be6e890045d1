"""The envsolve command that avoids a fault, with as much of the log's request as a known stack allows."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.database import Database
from envsolve.errors import InputError
from envsolve.explain.hits import is_extension
from envsolve.inputs import build_request, parse_targets
from envsolve.model import DEFAULT_PLATFORM, PYTHON, TORCH, Arguments, Stack
from envsolve.model.versions import ANY, admits, overlap, series, spell
from envsolve.stacks import fit, python_order, rank


@dataclass(frozen=True, kw_only=True)
class LockChange:
    """What a lock must ask for to be free of a fault. The fields mean what a signature's keys do."""

    specs: tuple[str, ...] = ()
    torch: SpecifierSet = ANY
    keep_torch: bool = True
    detect: str | None = None
    prove: bool = False
    left_out: tuple[str, ...] = ()  # packages that belong in `specs`, but whose project is not known

    @property
    def names(self) -> set[str]:
        return set(map(_name, self.specs))

    @property
    def bounds(self) -> dict[str, SpecifierSet]:
        """The bound of each package that is asked for. Specs that only envsolve reads, as `cuda=12`, are left out."""
        found = {TORCH: self.torch} if self.torch else {}
        for spec in self.specs:
            with suppress(InvalidRequirement):
                found.setdefault(_name(spec), Requirement(spec).specifier)
        return found

    def admits_python(self, python: Version, db: Database) -> bool:
        """Whether the change can be made without leaving a Python, given by its major and minor version."""
        specs = tuple(spec for spec in self.specs if _name(spec) == PYTHON)
        return overlap(build_request(Arguments(specs=specs), db).bound(PYTHON), series(python))


@dataclass(frozen=True)
class OfferedCommand:
    lead_in: str  # the sentences before the command
    command: str = ""
    keeps_gpu: bool = True


def offer(change: LockChange, values: Mapping[str, str], db: Database) -> OfferedCommand:
    """The command for a change, on the machine that the log's `values` show.

    If no known stack fits, it leaves out the extension that failed, then the GPU, and at last offers nothing.
    """
    machine = _machine(values, db)
    change = replace(change, specs=tuple(spec for spec in change.specs if _name(spec) != TORCH))
    if command := _gpu_command(change, machine, values, db):
        return OfferedCommand("Lock with:", command)
    package = values.get("package", "")
    others = tuple(spec for spec in change.specs if _name(spec) != package)
    if is_extension(package, db) and others != change.specs:
        change = replace(change, specs=others)
        if command := _gpu_command(change, machine, values, db):
            return OfferedCommand(f"No known build of {package} fits this machine. Lock with:", command)
    where = f"this machine, with its {machine.gpus[0]}" if machine.gpus else "this machine"
    specs = (*_frameworks(TORCH + spell(change.torch), change, values), *change.specs)
    on_cpu = Arguments(
        specs=(*dict.fromkeys(spec for spec in specs if _name(spec) != "cuda"), "cuda=none"),
        platforms=machine.platforms,
    )
    if not _has_stack(on_cpu, db, pinned=False):
        return OfferedCommand(f"No known stack avoids this on {where}.", keeps_gpu=False)
    lead_in = f"No known CUDA build avoids this on {where}. For the CPU, lock with:"
    return OfferedCommand(lead_in, _command_line(on_cpu, detect=False, prove=change.prove), keeps_gpu=False)


def _name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec, maxsplit=1)[0]


def _gpu_command(change: LockChange, machine: Arguments, values: Mapping[str, str], db: Database) -> str:
    detect = _must_detect(change, machine, values)
    # Where the limit is still to be read off the machine, the log's torch may be what breaks it.
    for torch, cuda, pinned in _choices(change, values, keep=change.keep_torch and not detect):
        specs = (*_frameworks(torch, change, values), *change.specs, *([f"cuda={cuda}"] if cuda else []))
        request = replace(machine, specs=_without_repeats(specs))
        if _has_stack(request, db, pinned=pinned):
            return _command_line(request, detect=detect, prove=change.prove)
    return ""


def _without_repeats(specs: tuple[str, ...]) -> tuple[str, ...]:
    """A bare name adds nothing beside a bound on the same package."""
    bounded = {_name(spec) for spec in specs if spec != _name(spec)}
    return tuple(dict.fromkeys(spec for spec in specs if spec not in bounded))


def _must_detect(change: LockChange, machine: Arguments, values: Mapping[str, str]) -> bool:
    """Whether the fault turns on a limit of the machine that the log does not show."""
    if "vendor" in values or change.detect == "gpu":
        return not machine.gpus
    if change.detect == "glibc":
        return not machine.glibc
    if change.detect == "driver" or "framework" in values:
        return not machine.driver and "cuda" not in values
    return False


def _frameworks(torch: str, change: LockChange, values: Mapping[str, str]) -> list[str]:
    """The log's own framework; and torch too, unless the environment had none, or nothing in the log can need it."""
    if torch == TORCH and "without_torch" in values:
        torch = f"{TORCH}=none"
    if "framework" not in values:
        return [torch]
    others = set(map(_name, change.specs)) - {values["framework"], "cuda", PYTHON}
    if torch == TORCH and not others and not values.keys() & {"torch", "uses_torch"}:
        return [f"{TORCH}=none", values["framework"]]
    return [torch, values["framework"]]


def _machine(values: Mapping[str, str], db: Database) -> Arguments:
    """Those of the log's limits that the command line accepts."""
    gpu = f"sm_{values['gpu'].replace('.', '')}" if "gpu" in values else values.get("gfx") or values.get("gpu_name")
    platform = values.get("platform", DEFAULT_PLATFORM)
    machine = Arguments(platforms=(platform,) if platform in db.platforms and platform != DEFAULT_PLATFORM else ())
    limits: dict[str, Any] = {"gpus": gpu and (gpu,), "driver": values.get("driver"), "glibc": values.get("glibc")}
    for key, value in limits.items():
        with suppress(InputError):
            if value and parse_targets(replace(machine, **{key: value}), db):
                machine = replace(machine, **{key: value})
    return machine


def _choices(change: LockChange, values: Mapping[str, str], *, keep: bool) -> Iterator[tuple[str, str, bool]]:
    """torch's spec, the CUDA, and whether either is carried over from the broken environment; the most kept first."""
    if "vendor" in values:  # then any CUDA that the log names is the fault
        values = {key: text for key, text in values.items() if key not in ("cuda", "torch_cuda")}
    free, limit = TORCH + spell(change.torch), values.get("cuda", "")
    if keep and "torch" in values and admits(change.torch, values["torch"]):
        for cuda in dict.fromkeys((limit or values.get("torch_cuda", ""), limit)):
            yield f"{TORCH}={values['torch']}", cuda, True
    if keep and not limit and "torch_cuda" in values:
        yield free, values["torch_cuda"], True
    yield free, limit, False
    if limit and change.detect != "driver":  # an nvcc can be replaced, unlike a driver
        yield free, "", False


def _has_stack(arguments: Arguments, db: Database, *, pinned: bool) -> bool:
    """Only conda-forge knows which torch its binaries are for, so a pin is not kept on the strength of one."""
    try:
        request = build_request(arguments, db)
    except InputError:  # a version that never was
        return False
    stacks = (fit(build, request, db, python_order(build)) for build in rank(request, db).builds)
    return any(isinstance(stack, Stack) and not (pinned and stack.from_conda) for stack in stacks)


def _command_line(request: Arguments, *, detect: bool, prove: bool) -> str:
    options = [
        *(("--gpu", gpu) for gpu in request.gpus),
        ("--driver", request.driver),
        ("--glibc", request.glibc),
        *(("--platform", name) for name in request.platforms),
    ]
    words = [word for option, value in options if value for word in (option, value)]
    if detect:
        words.append("--detect")
    if prove:
        words.append("--prove")
    return shlex.join(["envsolve", *request.specs, *words])
