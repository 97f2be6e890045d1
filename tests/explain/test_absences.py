"""A missing module that no other release would mend."""

import pytest

from envsolve.explain import explain

SITE = "/env/lib/python3.11/site-packages"


def traceback(*steps):
    *frames, error = steps
    return "".join(f'  File "{path}", line 1, in <module>\n    {code}\n' for path, code in frames) + error


def first(log, db):
    return explain(log, db)[0]


@pytest.mark.parametrize(
    "log",
    [
        'ModuleNotFoundError: no module named "einops"',
        "ModuleNotFoundError : No module named'einops'",
        "ModuleNotFoundError: No module named 'einops'\nTry: pip install einops",
        "No module named 'einops'\nStarting\nModuleNotFoundError: No module named 'einops'",
        "ModuleNotFoundError: No module named 'einops'\nAssertionError: the version of the solver is too old",
    ],
    ids=["retyped", "cramped", "with-a-hint", "first-as-a-title", "before-a-vague-error"],
)
def test_a_missing_module_is_named_whatever_surrounds_it(shipped, log):
    cause = first(log, shipped)
    assert (cause.id, cause.command) == ("missing-module", "envsolve torch einops")


def test_a_retyped_import_error_keeps_its_module(shipped):
    assert "numpy.infty" in first("ImportError: cannot import name'infty' from\"numpy\"", shipped).summary


def test_a_repositorys_usual_folder_is_not_to_be_installed(shipped):
    cause = first(traceback(("tools/a.py", "import models"), "ModuleNotFoundError: No module named 'models'"), shipped)
    assert (cause.id, cause.command) == ("not-on-path", "") and "Do not `pip install models`" in cause.fix


def test_a_module_from_a_repository_names_that_and_no_project_on_an_index(shipped):
    log = traceback((f"{SITE}/peft/a.py", "import clip"), "ModuleNotFoundError: No module named 'clip'")
    cause = first(log, shipped)
    assert "openai/CLIP" in cause.summary and cause.command == ""


@pytest.mark.parametrize(
    "frames",
    [
        [("/src/timm/ops/fast.py", "from .native import run")],
        [("/src/timm/ops/__init__.py", "import fast"), ("/src/timm/ops/fast.py", "import timm.ops.native")],
    ],
    ids=["relative-import", "through-its-package"],
)
def test_an_unbuilt_checkout_is_not_taken_for_another_release(shipped, frames):
    cause = first(traceback(*frames, "ModuleNotFoundError: No module named 'timm.ops.native'"), shipped)
    assert cause.summary.startswith("This checkout lacks") and "the checkout hides it" in cause.fix


def test_a_script_in_a_folder_named_like_a_package_is_no_checkout_of_it(shipped):
    log = traceback(("/me/timm/run.py", "import timm.ops"), "ModuleNotFoundError: No module named 'timm.ops'")
    assert first(log, shipped).id == "name-not-in-release"


@pytest.mark.parametrize(
    "error",
    [
        "ModuleNotFoundError: No module named 'timm.version'",
        "ModuleNotFoundError: No module named 'labkit.protos.labels_pb2'",
        "ImportError: cannot import name '_C' from 'labkit' (/me/labkit/__init__.py)",
    ],
)
def test_what_a_build_writes_is_known_by_its_name(shipped, error):
    assert first(error, shipped).id == "not-compiled"


def test_a_package_that_lacks_its_own_part_is_not_too_old(shipped):
    error = "ModuleNotFoundError: No module named 'numpy._core._multiarray_umath'"
    assert first(error, shipped).id == "added-name"
    log = traceback((f"{SITE}/numpy/_core/overrides.py", "import numpy._core._multiarray_umath"), error)
    assert first(log, shipped).id == "incomplete-package"


def test_a_part_of_the_standard_library_that_the_system_left_out(shipped):
    cause = first("ModuleNotFoundError: No module named 'tkinter'", shipped)
    assert cause.id == "incomplete-python" and "lacks tkinter" in cause.summary


def test_pip_show_counts_as_pip_having_the_package(shipped):
    log = "Name: labkit\nVersion: 1.0\nModuleNotFoundError: No module named 'labkit'"
    cause = first(log, shipped)
    assert cause.id == "other-pip" and "namesake" in cause.summary


def test_a_program_that_cannot_be_started_is_named(shipped):
    log = 'File "/usr/lib/python3.11/subprocess.py", line 1, in _execute_child\n'
    log += "FileNotFoundError: [Errno 2] No such file or directory: 'colmap'"
    assert "runs colmap" in first(log, shipped).summary


@pytest.mark.parametrize(
    ("path", "statement", "printed", "missing"),
    [
        ("run.py", "from einops.layers import Rearrange", "einops.layers", "imports einops, which is not installed"),
        (f"{SITE}/peft/a.py", "from timm.data.loader import f", "data.loader", "peft uses timm.data"),
        (f"{SITE}/timm/ops/a.py", "from ..native import f", "native", "timm cannot find its own timm.native"),
        ("/src/lab/parser/a.py", "from ._bindings import f", "_bindings", "lacks its own module parser._bindings"),
    ],
)
def test_python_2_names_a_module_from_its_missing_part_on(shipped, path, statement, printed, missing):
    cause = first(traceback((path, statement), f"ImportError: No module named {printed}"), shipped)
    assert missing in cause.summary and "Python 2" in cause.fix


def test_a_module_that_python_found_is_not_said_to_be_removed(shipped):
    log = traceback(("a.py", "tf.contrib.tpu.Config"), "AttributeError: 'module' object has no attribute 'Config'")
    assert "tensorflow 2 removed" not in first(log, shipped).summary


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("AttributeError: module 'clip' has no attribute 'load'", "a namesake"),
        ("ImportError: cannot import name 'load' from 'clip' (unknown location)", "only a folder"),
    ],
)
def test_a_module_from_a_repository_that_lacks_a_name_is_another_copy(shipped, error, words):
    cause = first(traceback(("a.py", "import clip"), error), shipped)
    assert words in cause.summary and "openai/CLIP" in cause.fix and cause.command == ""


def test_a_build_script_that_lacks_its_own_module_is_not_told_to_take_another_release_of_that(shipped):
    step = ("/tmp/pip-install-a1/timm/setup.py", "from scripts.utils import f")
    cause = first(traceback(step, "ModuleNotFoundError: No module named 'scripts.utils'"), shipped)
    assert cause.summary.startswith("The build script of timm imports its own scripts.utils")


PLUGIN = "/a/LabUI/custom_nodes/extra"


@pytest.mark.parametrize(
    ("error", "is_of_host"),
    [
        ("ModuleNotFoundError: No module named 'lab.ops'", True),
        ("ImportError: cannot import name 'f' from 'nodes' (/a/LabUI/nodes.py)", True),
        (f"ImportError: cannot import name 'f' from 'parts' ({PLUGIN}/parts.py)", False),
        (f"ImportError: cannot import name 'f' from 'timm.data' ({SITE}/timm/data.py)", False),
        ("ModuleNotFoundError: No module named 'other.ops'", False),
    ],
)
def test_a_plugin_is_set_against_its_host_only_for_a_part_of_the_host(shipped, error, is_of_host):
    causes = explain(traceback((f"{PLUGIN}/main.py", "load()"), error), shipped)
    assert any("The plugin extra" in cause.summary and "LabUI" in cause.fix for cause in causes) == is_of_host


def test_what_a_package_says_of_its_failed_import_comes_before_a_guess(shipped):
    log = traceback((f"{SITE}/timm/old.py", "raise E"), "ImportError: timm.old is deprecated. Use timm.new.")
    assert first(log, shipped).id == "says-removed"


def test_an_import_that_the_program_survived_does_not_come_before_the_one_that_stopped_it(shipped):
    stopped = traceback(("a.py", "import einops"), "ModuleNotFoundError: No module named 'einops'")
    causes = explain(f"Error caught was: No module named 'numpy.exceptions'\n{stopped}", shipped)
    assert [cause.id for cause in causes] == ["missing-module"]


@pytest.mark.parametrize(
    ("importer", "is_explained"),
    [("/home/a/robot/run.py", True), ("/home/a/lab/tests/run.py", False), ("run.py", False)],
)
def test_a_checkout_that_lacks_a_name_is_blamed_only_from_outside_it(shipped, importer, is_explained):
    error = "ImportError: cannot import name 'f' from 'lab.ops' (/home/a/lab/src/lab/ops.py)"
    causes = explain(traceback((importer, "from lab.ops import f"), error), shipped)
    assert any("the checkout of lab" in cause.summary for cause in causes) == is_explained


def test_a_private_module_is_called_what_the_statement_calls_it(shipped):
    error = "AttributeError: module 'tensorflow_core._api.v2.nn' has no attribute 'f'"
    assert "tensorflow has no tensorflow.nn.f" in first(traceback(("a.py", "tf.nn.f(x)"), error), shipped).summary


def test_python_2_lacks_a_name_of_the_standard_library(shipped):
    log = traceback((f"{SITE}/peft/a.py", "from abc import ABC"), "ImportError: cannot import name ABC")
    assert first(log, shipped).summary.startswith("This ran on Python 2, and the code imports abc.ABC")


HALF_IMPORTED = "from partially initialized module 'lab' (most likely due to a circular import) ({}/lab/__init__.py)"


@pytest.mark.parametrize("wording", ["", HALF_IMPORTED], ids=["python-3.6", "today"])
@pytest.mark.parametrize(("folder", "cause"), [("/home/a/lab", "not-compiled"), (SITE, "incomplete-package")])
def test_a_package_that_misses_its_own_submodule_was_not_built(shipped, wording, folder, cause):
    error = f"ImportError: cannot import name 'solver' {wording.format(folder)}"
    found = first(traceback((f"{folder}/lab/__init__.py", "from . import solver"), error), shipped)
    assert found.id == cause
    assert "lab.solver" in found.summary


def test_a_function_that_misses_a_part_of_its_own_package_shows_that_to_be_incomplete(shipped):
    error = f"ImportError: cannot import name 'solver' from 'lab' ({SITE}/lab/__init__.py)"
    log = traceback((f"{SITE}/lab/load.py", "from . import solver"), error).replace("<module>", "load")
    assert first(log, shipped).id == "incomplete-package"


def test_a_log_that_ends_within_the_modules_name_takes_it_from_the_statement(shipped):
    log = traceback(("a.py", "from sklearn.utils import gone"), "ImportError: cannot import name 'gone' from 'sk")
    assert "scikit-learn has no sklearn.utils.gone" in first(log, shipped).summary


def test_a_module_that_is_missing_just_after_pip_installed_it_is_another_pythons(shipped):
    log = "Successfully installed six-1.16.0 einops-0.8.0\nModuleNotFoundError: No module named 'einops'"
    assert first(log, shipped).id == "other-pip"
    assert first("\n".join(reversed(log.splitlines())), shipped).id == "missing-module"


@pytest.mark.parametrize("line", ["except OSError, error:", 'raise ValueError, "no"', 'if debug: print "%s" % x'])
def test_the_syntax_of_python_2_is_known_by_its_line(shipped, line):
    log = f'  File "setup.py", line 3\n    {line}\n       ^\nSyntaxError: invalid syntax'
    assert first(log, shipped).id == "python-2-code"
