"""Missing modules and names, explained from the wheels on an index and from the environment itself."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.world import HOST_PYTHON

from envsolve.explain import explain

SITE = "/env/lib/python3.11/site-packages"


def traceback(file, statement, error):
    path = file if file.startswith("/") else f"{SITE}/{file}"
    lines = ['File "train.py", line 1, in <module>', "  import lab", f'File "{path}", line 2, in <module>', statement]
    return "\n  ".join(["Traceback (most recent call last):", *lines]) + f"\n{error}\n"


def lacks(name, module="transformers"):
    return f"ImportError: cannot import name '{name}' from '{module}' ({SITE}/{module.replace('.', '/')}/__init__.py)"


TOO_NEW = traceback("peft/model.py", "from transformers import Cache", lacks("Cache"))
TOO_OLD = traceback("peft/model.py", "from transformers import Adam", lacks("Adam"))


@pytest.fixture
def world(world):
    """transformers has Adam before 4.3 and Cache from 4.5. peft imports Adam before 0.3, and then Cache."""
    for minor in range(8):
        names = ["Model", *(["Adam"] if minor < 3 else []), *(["Cache"] if minor >= 5 else [])]
        files = {"transformers/__init__.py": "".join(f"{name} = 1\n" for name in names)}
        if 2 <= minor < 6:
            files["transformers/compat.py"] = "abc = 1\n" if minor < 4 else ""
        world.wheel("transformers", f"4.{minor}", files=files)
    for minor in range(5):
        code = f"from transformers import {'Adam' if minor < 3 else 'Cache'}\n"
        files = {"peft/__init__.py": "from . import model\n", "peft/model.py": code}
        world.wheel("peft", f"0.{minor}", "transformers", files=files)
    world.wheels("torch", "2.5.1")
    return world


def cause(world, log, options=""):
    Path("log").write_text(log)
    return world.lock(f"explain log {options}").json["causes"][0]


def test_an_importer_that_is_too_new_is_not_told_to_be_newer(world):
    found = cause(world, TOO_NEW)
    assert found["id"] == "added-name" and "which transformers 4.5 added" in found["summary"]
    assert found["fix"].startswith("Take transformers>=4.5, or peft<0.3,")
    assert found["fix"].endswith("envsolve torch peft 'transformers>=4.5'")


def test_an_importer_that_is_too_old_is_kept_at_its_release(world):
    found = cause(world, f"Successfully installed peft-0.1 transformers-4.7\n{TOO_OLD}")
    assert found["summary"] == (
        "peft 0.1 uses transformers.Adam, which transformers 4.3 removed; transformers 4.7 is installed."
    )
    assert found["fix"].startswith("Take transformers<4.3, or peft>=0.3,")
    assert found["fix"].endswith("envsolve torch peft==0.1 'transformers<4.3'")


def test_a_missing_module_must_come_with_the_names_that_are_imported_from_it(world):
    error = "ModuleNotFoundError: No module named 'transformers.compat'"
    alone = cause(world, traceback("peft/model.py", "import transformers.compat", error))
    with_name = cause(world, traceback("peft/model.py", "from transformers.compat import abc", error))
    assert alone["fix"].endswith("'transformers>=4.2,<4.6'") and with_name["fix"].endswith("'transformers>=4.2,<4.4'")


@pytest.mark.parametrize(
    "log",
    [
        traceback(
            "peft/model.py", "transformers.Adam", "AttributeError: module 'transformers' has no attribute 'Adam'"
        ),
        traceback("peft/model.py", "transformers.Adam", "AttributeError: module transformers has no attribute Adam"),
        traceback("peft/model.py", "from transformers import Adam", "ImportError: cannot import name 'Adam'"),
        traceback(
            "peft/model.py",
            "pickle.load(file)",
            f"AttributeError: Can't get attribute 'Adam' on <module 'transformers' from '{SITE}/transformers/a.py'>",
        ),
        TOO_OLD.replace("/", "\\"),
        f"File {SITE}/peft/model.py:2\n 1 from os import sep\n----> 2 from transformers import Adam\n{lacks('Adam')}",
        f"{SITE}/peft/model.py in <module>\n----> 2 from transformers import Adam\n{lacks('Adam')}",
        f"{SITE}/peft/model.py:2: in <module>\n    from transformers import Adam\nE   {lacks('Adam')}",
        f"[{SITE}/peft/model.py](http://localhost/) in <module>\n--> 2 from transformers import Adam\n{lacks('Adam')}",
        "".join(f"[rank0]: {line}\n" for line in TOO_OLD.splitlines()),
    ],
    ids=["attribute", "lazy", "python-3.6", "pickle", "windows", "ipython", "old-ipython", "pytest", "colab", "ranks"],
)
def test_every_form_of_the_error_gives_both_sides(world, log):
    assert "envsolve torch peft 'transformers<4.3'" in cause(world, log)["fix"]


def test_a_release_that_cannot_be_judged_is_never_asked_for(world):
    world.wheel(
        "transformers",
        "4.8",
        files={"transformers/__init__.py": "from ._native import *\n", "transformers/_native.so": ""},
    )
    found = cause(world, TOO_NEW)
    assert "removed" not in found["summary"] and found["fix"].endswith("'transformers>=4.5,<4.8'")


@pytest.mark.parametrize("how", ["offline", "down"])
def test_without_the_index_the_log_alone_answers(world, shipped, how):
    if how == "down":
        world.server.faults["/pypi/"] = lambda handler, path: handler.reply(503) or True
    Path("log").write_text(TOO_NEW)
    result = world.lock(f"explain log {'--offline' if how == 'offline' else ''}")
    assert result.code == 0 and result.json["causes"][0]["fix"] == explain(TOO_NEW, shipped)[0].fix
    assert "newer peft" not in result.out
    assert len(world.server.requests) == len(result.json["notes"]) == (how == "down")


def test_a_silent_index_is_asked_once(world, monkeypatch):
    monkeypatch.setenv("ENVSOLVE_HTTP_RETRIES", "3")
    monkeypatch.setattr("envsolve.sources.http._BRIEF_SECONDS", 0.2)
    world.server.faults["/pypi/"] = lambda handler, path: time.sleep(1) or True
    assert cause(world, TOO_NEW)["command"] == "envsolve torch peft --prove"
    assert len(world.server.requests) == 1


def test_the_command_from_the_log_alone_frees_the_torch_that_lacks_the_name(shipped):
    error = "ModuleNotFoundError: No module named 'torch._six'"
    log = traceback("timm/helpers.py", "from torch._six import container_abcs", error)
    [found] = explain(f"Successfully installed timm-0.3.2 torch-2.5.1\n{log}", shipped)
    assert found.command == "envsolve torch timm==0.3.2 --prove"


def test_offline_what_was_read_before_still_answers(world):
    assert cause(world, TOO_NEW) == cause(world, TOO_NEW, "--offline")


def test_a_change_that_the_database_records_needs_no_look_up(world):
    log = traceback("peft/model.py", "np.float", "AttributeError: module 'numpy' has no attribute 'float'.")
    assert cause(world, log)["fix"].endswith("envsolve torch peft 'numpy<1.24'")
    assert world.server.requests == []


def test_a_namesake_of_a_module_is_never_offered(world):
    world.wheel("lab", "1.0", files={"lab/__init__.py": ""})
    for file in ("lab/__init__.py", "lab/model.py"):
        fix = cause(world, traceback(file, "from transformers import Adam", lacks("Adam")))["fix"]
        assert "Add lab to the command" in fix and fix.endswith("envsolve torch 'transformers<4.3'")
    fix = cause(world, traceback("peft/model.py", "import lab", "ModuleNotFoundError: No module named 'lab'"))["fix"]
    assert "lab" not in fix


def test_an_unlisted_project_is_offered_if_its_wheel_has_the_file_that_failed(world):
    world.wheel("lab", "1.0", files={"lab/__init__.py": "", "lab/model.py": ""})
    fix = cause(world, traceback("lab/model.py", "from transformers import Adam", lacks("Adam")))["fix"]
    assert fix.endswith("envsolve torch lab 'transformers<4.3'")


def test_a_name_that_every_release_has_means_a_damaged_copy(world):
    found = cause(world, traceback("peft/model.py", "from transformers import Model", lacks("Model")))
    assert found["id"] == "incomplete-package"


@pytest.mark.parametrize(
    "code",
    [
        "if is_einops_available():\n    from .fast import Fast\n",
        "try:\n    if not is_einops_available():\n        raise Missing\nexcept Missing:\n    pass\n"
        "else:\n    Fast = 'Fast'\n",
    ],
    ids=["if", "try"],
)
def test_a_name_that_needs_an_optional_package_asks_for_that(world, code):
    world.wheel("transformers", "4.8", files={"transformers/__init__.py": code, "transformers/fast.py": "Fast = 1"})
    found = cause(world, traceback("peft/model.py", "from transformers import Fast", lacks("Fast")))
    assert found["id"] == "optional-name" and found["command"] == "envsolve torch peft 'transformers>=4.8' einops"


def test_a_name_that_needs_torch_is_laid_to_the_release_unless_the_log_clears_it(world):
    code = "if is_torch_available():\n    from .fast import Fast\n"
    world.wheel("transformers", "4.8", files={"transformers/__init__.py": code, "transformers/fast.py": "Fast = 1"})
    assert cause(world, lacks("Fast"))["id"] == "added-name"
    assert cause(world, f"transformers==4.8\n{lacks('Fast')}")["id"] == "optional-name"


def test_releases_that_have_only_an_sdist_are_read_too(world):
    editor = {"moviepy/__init__.py": "", "moviepy/editor.py": ""}
    world.wheel("moviepy", "0.2", files=editor)
    world.sdist("moviepy", "0.3", files=editor)
    world.sdist("moviepy", "1.0", files=editor)
    world.wheel("moviepy", "2.0", files={"moviepy/__init__.py": ""})
    found = cause(world, "ModuleNotFoundError: No module named 'moviepy.editor'")
    assert "which moviepy 2.0 removed" in found["summary"] and found["command"].endswith("'moviepy<2.0'")


def test_a_project_with_no_wheel_gets_a_bound_from_its_sdists(world):
    world.sdist("mmcv", "1.7", files={"mmcv/__init__.py": "", "mmcv/runner.py": ""})
    world.sdist("mmcv", "2.0", files={"mmcv/__init__.py": ""})
    assert "mmcv<2.0 has" in cause(world, "ModuleNotFoundError: No module named 'mmcv.runner'")["summary"]


def test_a_line_about_jax_alone_asks_for_no_torch(world):
    world.wheel("jax", "0.4", files={"jax/__init__.py": "Shaped = 1"})
    world.wheel("jax", "0.5", files={"jax/__init__.py": ""})
    found = cause(world, "AttributeError: module 'jax' has no attribute 'Shaped'")
    assert found["command"].startswith("envsolve torch=none 'jax<0.5'")


def test_a_name_that_lived_for_one_release_in_sixteen_is_found(world):
    for minor in range(8, 17):
        world.wheel("transformers", f"4.{minor}", files={"transformers/__init__.py": "Brief = 1" * (minor == 13)})
    found = cause(world, traceback("peft/model.py", "from transformers import Brief", lacks("Brief")))
    assert found["command"].endswith("'transformers>=4.13,<4.14'")


def install(world, folder, *specs):
    """A venv with these packages of the loopback index. Gives its Python."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-cache", "--no-config"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    python = f"{folder}/bin/python"
    subprocess.run(
        [*uv, "pip", "install", "--python", python, "--index-url", world.mirrors["pypi"], *specs], check=True
    )
    return python


def import_peft(python):
    return subprocess.run([python, "-c", "import peft"], capture_output=True, text=True)


@pytest.mark.parametrize("pins", [("peft==0.1", "transformers==4.7"), ("peft==0.4", "transformers==4.0")])
def test_the_command_for_a_real_failure_gives_a_lock_that_imports(world, pins):
    log = import_peft(install(world, "broken env", *pins)).stderr
    Path("log").write_text(log)
    result = world.lock("explain log --in 'broken env'")
    [found] = result.json["causes"]
    assert all(pin.replace("==", " ") in found["summary"] for pin in pins)
    assert found["fix"].endswith("envsolve repair 'broken env'")
    assert world.run("explain log --in 'broken env'").out.split("\n")[-2].strip() == "envsolve repair 'broken env'"

    locked = world.lock(f"{found['command'].removeprefix('envsolve ')} python={HOST_PYTHON}").versions
    assert f"peft=={locked['peft']}" == pins[0]
    mended = install(world, "mended", pins[0], f"transformers=={locked['transformers']}")
    assert import_peft(mended).returncode == 0


@pytest.mark.parametrize(
    "log",
    [
        traceback("peft/model.py", "import binhex", "ModuleNotFoundError: No module named 'binhex'"),
        traceback("/home/me/a.py", "from transformers import Adam", lacks("Adam")),
        "a.pyx:1:18: undeclared name not builtin: long\nERROR: Failed building wheel for peft",
    ],
    ids=["needs-another-python", "own-code", "failed-build"],
)
def test_repair_is_not_said_to_mend_what_it_cannot(world, log):
    install(world, "env", "peft==0.4", "transformers==4.7")
    found = cause(world, log, "--in env")
    assert found["command"] and "repair" not in found["fix"]


def test_in_a_folder_that_is_no_environment_is_bad_input(world):
    Path("log").write_text(TOO_NEW)
    result = world.run("explain log --in nowhere")
    assert result.code == 2 and "--in nowhere" in result.err


def test_a_project_that_nothing_vouches_for_gives_a_bound_and_no_command(world):
    for version, code in (("1.0", "Net = 1"), ("2.0", "")):
        world.wheel("cells", version, files={"cells/__init__.py": "", "cells/models.py": code})
    found = cause(world, "AttributeError: module 'cells.models' has no attribute 'Net'")
    assert "On the index, cells<2.0 has it" in found["summary"] and found["command"] == ""


def test_a_floor_in_a_packages_message_is_kept_in_the_command(shipped):
    [found] = explain(
        "ImportError: This library requires TensorFlow version >= 2.4; Please upgrade TensorFlow", shipped
    )
    assert "tensorflow>=2.4" in found.command


def test_a_recent_sdist_from_before_the_first_wheel_is_read(world):
    world.sdist("librosa", "0.7", files={"librosa/__init__.py": "output = 1"}, date="2020-01-01")
    world.wheel("librosa", "0.8", files={"librosa/__init__.py": ""}, date="2021-01-01")
    found = cause(world, "AttributeError: module 'librosa' has no attribute 'output'")
    assert found["command"] == "envsolve torch 'librosa<0.8'"


def test_an_undefined_name_is_laid_to_the_package_that_it_is_imported_from(world):
    code = "from . import can\nif can.use_it():\n    from accelerate import empty\n"
    world.wheel("diffusers", "1.0", files={"diffusers/__init__.py": "", "diffusers/load.py": code})
    found = cause(world, traceback("diffusers/load.py", "with empty():", "NameError: name 'empty' is not defined"))
    assert "It takes that from accelerate" in found["summary"]
    assert found["command"] == "envsolve torch diffusers accelerate"


@pytest.mark.parametrize(
    "log",
    [
        traceback("/home/a/run.py", "whisper.load()", "AttributeError: module 'whisper' has no attribute 'load'"),
        traceback("whisper.py", "libc = open_it()", "TypeError: expected a string"),
    ],
    ids=["lacks-a-name", "fails-on-import"],
)
@pytest.mark.parametrize("exists", [True, False])
def test_an_unrelated_project_of_the_modules_name_is_named_only_if_the_index_has_one(world, log, exists):
    world.wheel("openai-whisper", "1.0", files={"whisper/__init__.py": "load = 1\n"})
    if exists:
        world.wheel("whisper", "1.0", files={"whisper.py": ""})
    found = cause(world, log)
    assert found["fix"].startswith("Uninstall whisper,") == exists
    assert found["command"].startswith("envsolve torch openai-whisper")


def test_a_checkout_of_a_known_project_is_told_which_versions_have_the_name(world):
    error = "ImportError: cannot import name '{}' from 'transformers' (/src/transformers/__init__.py)"
    assert "transformers>=4.5" in cause(world, traceback("/home/a/run.py", "run()", error.format("Cache")))["fix"]
    Path("log").write_text(traceback("/home/a/run.py", "run()", error.format("MyOwn")))
    assert world.lock("explain log").json["causes"] == []


def test_a_setting_that_does_not_exist_is_a_missing_name(world):
    log = traceback("peft/model.py", "transformers.Cache = 1", "AttributeError: transformers.Cache does not exist")
    assert cause(world, log)["command"].endswith("'transformers>=4.5'")


FALLING_BACK = """
try:
    import einops as ops
    from einops import pack, unpack
except ImportError:
    ops = None
    pack, unpack = None, None
kernel = None
if is_built():
    from . import kernel
hook = None
"""


@pytest.mark.parametrize(
    ("statement", "error", "origin", "command"),
    [
        ("x = ops.reduce(x)", "has no attribute 'reduce'", "einops", "envsolve torch diffusers einops"),
        ("return len(unpack(x))", "is not callable", "einops", "envsolve torch diffusers einops"),
        ("kernel.run(x)", "has no attribute 'run'", "diffusers.kernel", ""),
    ],
)
def test_an_import_that_fell_back_to_none_is_named(world, statement, error, origin, command):
    world.wheel("diffusers", "1.0", files={"diffusers/__init__.py": "", "diffusers/load.py": FALLING_BACK})
    log = traceback("diffusers/load.py", statement, f"TypeError: 'NoneType' object {error}").replace("<module>", "f")
    found = cause(world, log)
    assert (found["id"], found["command"]) == ("import-fell-back", command)
    assert f"could not import {origin}," in found["summary"]


@pytest.mark.parametrize("statement", ["hook(x)", "self.pack(x)"])
def test_another_none_is_not_laid_to_an_import(world, statement):
    world.wheel("diffusers", "1.0", files={"diffusers/__init__.py": "", "diffusers/load.py": FALLING_BACK})
    log = traceback("diffusers/load.py", statement, "TypeError: 'NoneType' object is not callable")
    Path("log").write_text(log.replace("<module>", "f"))
    assert world.lock("explain log").json["causes"] == []


@pytest.mark.parametrize(
    ("file", "is_named"), [("geo_kit/__init__.py", True), ("geo_kit.py", True), ("other.py", False)]
)
def test_the_project_of_a_missing_modules_name_is_suggested_only_if_it_has_the_module(world, file, is_named):
    world.wheel("geo-kit", "1.0", files={file: ""})
    found = cause(
        world, traceback("/home/a/run.py", "import geo_kit", "ModuleNotFoundError: No module named 'geo_kit'")
    )
    assert ("pip install geo-kit" in found["fix"], found["command"]) == (is_named, "")


def test_a_snapshot_under_the_lowest_version_does_not_hide_the_releases_that_lack_a_name(world):
    world.wheel("transformers", "0.0.1", files={"transformers/__init__.py": "Cache = 1\n"})
    assert "transformers 4.5 added" in cause(world, TOO_NEW)["summary"]
