"""Missing attributes and refused calls, explained from the classes and functions in a project's wheels."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.world import HOST_PYTHON

SITE = "/env/lib/python3.11/site-packages"
OLD = """
import dataclasses
from .base import Base
class Accelerator(Base):
    def __init__(self, device=None, split=False): ...
    def gather(self): ...
@dataclasses.dataclass
class PartialState:
    rank: int = 0
def dispatch_model(model, device): ...
class Mode:
    FP16 = 1
"""
NEW = """
import dataclasses
from .base import Base
class Accelerator(Base):
    def __init__(self, device=None):
        self.scale = 1
    def step(self):
        return self.scale
@dataclasses.dataclass
class PartialState:
    rank: int = 0
    size: int = 0
def dispatch_model(model, *, device): ...
class Mode:
    HALF = 1
"""
MODEL = "from accelerate import Accelerator\ndef make():\n    return Accelerator(split=True)\n"


@pytest.fixture
def world(world):
    """accelerate 1.4 rewrote its interface, and moved it to another file. peft was written for the old one."""
    for minor in range(8):
        home, code = ("old", OLD) if minor < 4 else ("new", NEW)
        base = f"class Base:\n    def wait(self{', seconds=0' * (minor >= 2)}): ...\n"
        files = {"accelerate/__init__.py": f"from .{home} import *\n", "accelerate/base.py": base}
        world.wheel("accelerate", f"1.{minor}", files=files | {f"accelerate/{home}.py": code})
    world.wheel("peft", "0.1", "accelerate", files={"peft/__init__.py": "", "peft/model.py": MODEL})
    world.wheels("torch", "2.5.1")
    return world


def causes(world, log, options=""):
    Path("log").write_text(log)
    return world.lock(f"explain log {options}").json["causes"]


def own(statement, error):
    return f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    {statement}\n{error}\n'


@pytest.mark.parametrize(
    ("log", "spec"),
    [
        ("TypeError: Accelerator.__init__() got an unexpected keyword argument 'split'", "<1.4"),
        (own("a = Accelerator(split=1)", "TypeError: __init__() got an unexpected keyword argument 'split'"), "<1.4"),
        ("TypeError: PartialState.__init__() got an unexpected keyword argument 'size'", ">=1.4"),
        ("TypeError: Accelerator.wait() got an unexpected keyword argument 'seconds'", ">=1.2"),
        ("AttributeError: 'Accelerator' object has no attribute 'gather'", "<1.4"),
        ("AttributeError: type object 'Accelerator' has no attribute 'step'", ">=1.4"),
        ("TypeError: dispatch_model() takes 1 positional argument but 2 were given", "<1.4"),
        (own("mode = accelerate.Mode.FP16", "AttributeError: FP16"), "<1.4"),
        (own("accelerate.Mode.HALF", "AttributeError: type object 'Mode' has no attribute 'HALF'"), ">=1.4"),
    ],
    ids=["keyword", "python-3.9", "dataclass", "inherited", "attribute", "of-class", "position", "enum", "spelt-out"],
)
def test_the_releases_that_allow_the_use_are_offered(world, log, spec):
    [found] = causes(world, log)
    assert found["command"] == f"envsolve torch 'accelerate{spec}'"
    assert found["summary"].endswith("too new." if "<" in spec else "too old.")


@pytest.mark.parametrize(
    "log",
    [
        "TypeError: Accelerator.__init__() got an unexpected keyword argument 'spilt'",
        "AttributeError: 'Accelerator' object has no attribute 'wait'",
        "AttributeError: 'Mine' object has no attribute 'gather'",
        "accelerate==1.2\nAttributeError: 'Accelerator' object has no attribute 'gather'",
    ],
    ids=["misspelt", "in-every-release", "own-class", "the-release-that-ran-has-it"],
)
def test_what_no_release_explains_is_not_laid_to_a_package(world, log):
    assert causes(world, log) == []


@pytest.mark.parametrize(
    ("decorator", "error"),
    [
        ("deprecate_positional_args", "takes 1 positional argument but 2 were given"),
        ("checked", "got an unexpected keyword argument 'token'"),
    ],
)
def test_a_release_whose_decorator_still_takes_the_old_call_allows_it(world, decorator, error):
    compat = "def checked(function):\n    def call(**kwargs):\n        kwargs.pop('token', None)\n"
    new = "def dispatch_model(model, *, device): ...\n"
    codes = ["def dispatch_model(model, device, token): ...", f"from .compat import checked\n@{decorator}\n{new}", new]
    for minor in range(8):
        world.remove("accelerate", f"1.{minor}")
    for minor, code in enumerate(codes):
        world.wheel("accelerate", f"2.{minor}", files={"accelerate/__init__.py": code, "accelerate/compat.py": compat})
    [found] = causes(world, f"TypeError: dispatch_model() {error}")
    assert found["command"] == "envsolve torch 'accelerate<2.2'"


def test_a_class_that_no_row_lists_is_found_through_the_callers_import(world):
    for version, parameters in (("1.0", ", shape"), ("2.0", "")):
        world.wheel("einops", version, files={"einops/__init__.py": f"class Mix:\n def __init__(s{parameters}): ..."})
    world.wheel("timm", "1.0", files={"timm/__init__.py": "", "timm/a.py": "from einops import Mix\n"})
    log = f'File "{SITE}/timm/a.py", line 2, in f\n  Mix(shape=1)\n'
    [found] = causes(world, f"{log}TypeError: __init__() got an unexpected keyword argument 'shape'")
    assert found["command"] == "envsolve torch timm 'einops<2.0'"


def test_a_package_that_misses_its_own_attribute_is_not_told_to_be_newer(world):
    log = f'File "{SITE}/accelerate/new.py", line 8, in step\n  return self.scale\n'
    [found] = causes(world, f"{log}AttributeError: 'Accelerator' object has no attribute 'scale'")
    assert (found["id"], found["command"]) == ("saved-object", "envsolve torch 'accelerate<1.4'")


def test_offline_the_traceback_still_gives_the_pair(world):
    log = f'File "{SITE}/peft/model.py", line 3, in make\n  return Accelerator(split=True)\n'
    [found] = causes(world, f"{log}TypeError: __init__() got an unexpected keyword argument 'split'", "--offline")
    assert found["summary"].startswith("peft passes split= to Accelerator(), and the installed accelerate does not")
    assert world.server.requests == []


def test_the_command_for_a_real_failure_gives_a_lock_in_which_the_call_works(world):
    def call_with(folder, accelerate):
        uv = [sys.executable, "-m", "uv", "--quiet", "--no-cache", "--no-config"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        index = ["--python", folder, "--index-url", world.mirrors["pypi"]]
        subprocess.run([*uv, "pip", "install", *index, "peft", f"accelerate=={accelerate}"], check=True)
        code = "import peft.model; peft.model.make()"
        return subprocess.run([f"{folder}/bin/python", "-c", code], capture_output=True, text=True)

    [found] = causes(world, call_with("broken", "1.7").stderr, "--in broken")
    assert "peft 0.1" in found["summary"] and "accelerate 1.7" in found["summary"]
    assert "repair" not in found["fix"]  # it imports, so repair would find nothing wrong
    locked = world.lock(f"{found['command'].removeprefix('envsolve ')} python={HOST_PYTHON}").versions
    assert call_with("mended", locked["accelerate"]).returncode == 0


@pytest.mark.parametrize("style", ["auto", "long", "short", "native"])
def test_each_of_pytests_tracebacks_shows_the_package_that_makes_the_call(world, style):
    site = Path("env/site-packages")
    files = {"accelerate.py": "class Accelerator:\n    def __init__(self): ...", "peft/model.py": MODEL}
    for file, code in files.items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).write_text(code)
    Path("test_it.py").write_text("from peft.model import make\ndef test_it():\n    make()\n")
    command = [sys.executable, "-m", "pytest", f"--tb={style}", "-o", f"pythonpath={site}", "test_it.py"]
    [found] = causes(world, subprocess.run(command, capture_output=True, text=True).stdout)
    assert found["command"] == "envsolve torch peft 'accelerate<1.4'"
