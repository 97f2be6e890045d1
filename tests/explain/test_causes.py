import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envsolve.database import Database
from envsolve.database.changes import NAME_CAUSES
from envsolve.errors import InputError
from envsolve.explain import explain
from envsolve.explain.log import REACH

SAMPLES = tomllib.loads(Path(__file__).with_name("samples.toml").read_text(encoding="utf-8"))
CASES = [(cause, log) for cause, logs in SAMPLES.items() for log in logs]
ONLINE = {
    "optional-name",
    "import-fell-back",
    "changed-member",
    "saved-object",
    "namesake",
}  # only an index shows these, so other files test them
NOISE = "copying lib/layer.py -> build/lib.linux-x86_64-cpython-310/lib\n" * 40


def ids(log, db):
    return [cause.id for cause in explain(log, db)]


def test_every_cause_has_a_sample(shipped):
    named = {row.id for row in shipped.signatures.values() if row.kind not in ("clue", "decoy")}
    assert set(SAMPLES) == {*named, *NAME_CAUSES, *(change.id for change in shipped.changes if change.id)} - ONLINE


@pytest.mark.parametrize(("cause", "log"), CASES)
def test_a_cause_is_found_however_the_log_was_saved(shipped, cause, log):
    first = explain(log, shipped)[0]
    assert first.id == cause
    assert first.line in " ".join(log.split())
    assert "{" not in first.summary + first.fix
    assert first.fix.endswith(first.command)
    coloured = "\x1b[01;31m\x1b[K" + log.replace(" ", "\x1b[m\x1b[K ")
    for saved in (coloured, log.replace("\n", "\r\n"), log.replace("\n", " "), NOISE + log + "\n" + NOISE):
        found = explain(saved, shipped)[0]
        assert (found.id, found.summary, found.fix) == (first.id, first.summary, first.fix)


@pytest.mark.parametrize(
    "log",
    [
        "",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'",
        "UserWarning: Attempted to use ninja as the BuildExtension backend but we could not find ninja.",
        "The detected CUDA version (11.8) has a minor version mismatch with the version that was used to compile",
        "/usr/local/cuda/include/cusparse.h: In function 'f':\nfrom /usr/include/cuda_runtime.h:83,",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "FutureWarning: autocast is deprecated, and will be removed in a future version",
        "TypeError: forward() missing 1 required positional argument: 'x'",
        "AttributeError: 'Net' object has no attribute 'load_state_dict'",
        "Building wheel for bmtrain (setup.py) ... done",
        "pip install -U pip\npip install einops",
        "cv2.error: OpenCV(4.9.0) resize.cpp:4152: error: (-215:Assertion failed) !ssize.empty()",
        "NameError: name 'use_cuda' is not defined",
        'File "a.py", line 2\n    total = (1 +\n  ^\nSyntaxError: invalid syntax',
        'File "a.py", line 2\n    total = 1\n  ^\nSyntaxError: invalid syntax',
        'File "/usr/lib/python3.9/app/a.py", line 2\n    print(f"{x}")\n  ^\nSyntaxError: invalid syntax',
        "AttributeError: 'Net' object has no attribute 'fc'",
        "File \"/env/site-packages/peft/a.py\", line 1, in f\nAttributeError: 'NoneType' object has no attribute 'x'",
        'File "/env/site-packages/peft/a.py", line 1, in load\nValueError: the rank must be positive',
        'File "/env/site-packages/peft/__main__.py", line 1, in <module>\nValueError: the rank must be positive',
        "Assertion `t >= 0` failed.\nRuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "No module named 'xformers'. Going on without it.\nKeyError: 'lr'",
        "Retrying (Retry(total=0)) after connection broken\nERROR: No matching distribution found for torch",
        "Failed to load image Python extension: 'image.so: undefined symbol: _ZN3c104implE'\nKeyError: 'lr'",
        "Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: cannot open shared object file\n"
        "KeyError: 'lr'",
        '  239 raise AssertionError("Torch not compiled with CUDA enabled")\nRuntimeError: CUDA out of memory',
    ],
)
def test_nothing_is_guessed(shipped, log):
    assert explain(log, shipped) == []


@pytest.mark.parametrize(
    ("line", "python"),
    [("size: int = 3", "3.6"), ("size: int,", "3.6"), ("if (n := len(a)) > 1:", "3.8"), ("match kind:", "3.10")],
)
def test_new_syntax_gives_the_python_that_has_it(shipped, line, python):
    [cause] = explain(f'  File "a.py", line 2\n    {line}\n      ^\nSyntaxError: invalid syntax', shipped)
    assert cause.command == f"envsolve torch 'python>={python}'"


def test_a_module_that_the_database_does_not_list_is_never_put_into_a_command(shipped):
    for log in SAMPLES["unknown-module"]:
        assert explain(log, shipped)[0].command == ""


def test_a_missing_torch_is_no_failed_build(shipped):
    assert ids("ModuleNotFoundError: No module named 'torch'", shipped) == ["missing-module"]


def test_a_module_that_later_became_a_package_is_not_said_to_be_hidden(shipped):
    log = "ModuleNotFoundError: No module named 'sklearn.impute._base'; 'sklearn.impute' is not a package"
    assert ids(log, shipped) == ["name-not-in-release"]
    assert ids(log.replace("'sklearn.impute' is", "'sklearn' is"), shipped) == ["hidden-package"]


def test_a_warning_that_ends_the_log_counts_however_often_it_came_before(shipped):
    log = f"No compatible CUDA device is available\n{NOISE}ValueError: retrying\n" * 30 + "No CUDA device found"
    assert ids(log, shipped) == ["no-gpu-found"]


def test_a_gpu_error_is_laid_to_the_project_whose_source_it_names(shipped):
    [cause] = explain("Error: CUDA error 209 at /io/build/lightgbm/src/ops.cu:65", shipped)
    assert "lightgbm" in cause.summary and cause.command == "envsolve torch lightgbm --detect"


def test_the_first_error_comes_first_and_replaces_the_failed_build(shipped):
    log = "Building wheel for bmtrain (setup.py) ... error\n{}\n{}\nERROR: Failed building wheel for bmtrain"
    gcc, header = SAMPLES["nvcc-against-gcc"][0], SAMPLES["cuda-header"][0]
    assert ids(log.format(gcc, header), shipped) == ["nvcc-against-gcc", "cuda-header"]
    assert ids(log.format(header, gcc), shipped) == ["cuda-header", "nvcc-against-gcc"]


def test_a_harmless_warning_neither_hides_an_error_nor_lends_it_a_package(shipped):
    warning = "/env/site-packages/torchvision/io/image.py:13: " + SAMPLES["torchvision-image"][0]
    error = "ImportError: /env/site-packages/my_ops/_C.so: undefined symbol: _ZN2at4_ops5zerosEv"
    [cause] = explain(f"{warning}\n{error}", shipped)
    assert (cause.line, cause.summary.split()[0]) == (error, "my-ops")
    assert cause.fix.endswith("envsolve torch")


def test_an_error_belongs_to_the_build_that_printed_it(shipped):
    log = (
        "Building wheel for horovod (setup.py) ... error\nERROR: Failed building wheel for horovod\n"
        f"Building wheel for bmtrain (setup.py) ... error\n{NOISE}{SAMPLES['cuda-header'][0]}"
    )
    assert "The build of bmtrain" in explain(log, shipped)[0].summary


def test_a_match_is_found_at_any_distance_from_its_cues(shipped):
    for gap in range(0, 4 * REACH, 19):
        log = "GLIBC_2.2.5 " * 80 + "x" * gap + " version `GLIBC_2.27' not found"
        assert "glibc 2.27," in explain(log, shipped)[0].summary


def test_the_quoted_line_is_short_and_safe_to_print(shipped):
    address = "https://user:hunter2@example.com/simple"
    for gap in range(110, 170, 3):
        line = f"{'word ' * 999}{address} {'x' * gap} \a RuntimeError: Numpy is not available {'y' * gap} {address}"
        quoted = explain(line, shipped)[0].line
        assert "Numpy is not available" in quoted
        assert quoted.isprintable() and len(quoted) < 400 and "hunter" not in quoted


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.one_of(st.sampled_from([log for _, log in CASES]), st.text(max_size=12)), max_size=5))
def test_any_text_gives_printable_causes(shipped, parts):
    causes = explain("".join(parts), shipped)
    assert len({cause.id for cause in causes}) == len(causes)
    assert all((cause.summary + cause.line + cause.fix).isprintable() for cause in causes)


def own(tmp_path, keys):
    row = 'id = "own"\nevidence = "inferred"\nsource = "ours"\nsummary = "{what|It} broke."\nfix = "Mend it."'
    (tmp_path / "own.toml").write_text(f"format = 1\n[[signature]]\n{row}\n{keys}\n")
    return Database([tmp_path])


def test_a_new_signature_is_data_alone_and_log_text_stays_out_of_its_command(tmp_path):
    db = own(tmp_path, """cues = ["gave up"]\npatterns = ['(?P<what>\\S+) gave up']\nrequest = ["{what}"]""")
    [cause] = explain("einops gave up", db)
    assert (cause.summary, cause.fix) == ("einops broke.", "Mend it. Lock with: envsolve torch einops")
    for text in ("$(date)", "--force", "a;b", "a'b"):
        [cause] = explain(f"{text} gave up", db)
        assert (cause.summary, cause.fix) == ("It broke.", "Mend it. Lock with: envsolve torch")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [('cues = ["x"]\npatterns = ["("]', "patterns"), ("cues = []", "cues"), ('cues = ["a  b"]', "single spaces")],
)
def test_a_bad_signature_is_named(tmp_path, keys, problem):
    with pytest.raises(InputError, match=rf"own\.toml: signature\[0\].*{problem}"):
        explain("x", own(tmp_path, keys))


def test_a_general_cause_names_both_packages_and_offers_a_proof(shipped):
    [cause] = explain(SAMPLES["removed-name"][0], shipped)
    assert cause.summary.startswith("peft uses transformers.Cache, and the installed transformers lacks it")
    assert cause.fix.endswith("envsolve torch peft --prove")


@pytest.mark.parametrize(
    "log",
    [
        "File \"/home/me/a.py\", line 1\nImportError: cannot import name 'x' from 'utils' (/home/me/utils.py)",
        "File \"/site-packages/ray/a.py\", line 1\nFile \"/me/a.py\", line 2\nmodule 'utils' has no attribute 'x'",
    ],
)
def test_a_fault_within_the_users_own_code_is_unknown(shipped, log):
    assert ids(log, shipped) == []


@pytest.mark.parametrize(
    ("log", "command"),
    [
        (SAMPLES["jax-gpu-library"][0], "envsolve torch=none jax --detect"),
        ("RuntimeError: HIP error: invalid device function\nGPU arch : gfx1100", "envsolve torch --gpu gfx1100"),
    ],
)
def test_the_command_keeps_the_framework_and_the_vendor(shipped, log, command):
    assert explain(log, shipped)[0].fix.endswith(command)


def test_a_gpu_that_no_binary_runs_on_is_not_told_to_take_one(shipped):
    log = "Building wheel torch-1.0\n-- Autodetected CUDA architecture(s): 2.1\nmake: *** [all] Error 2"
    fix = explain(log, shipped)[0].fix
    assert "sm_21" in fix and "cuda=none" in fix and "Take a binary" not in fix


def test_a_message_is_known_without_its_exception_and_is_quoted_as_it_was(shipped):
    for log in ("Torch not compiled with CUDA enabled", "AssertionError:Torch not compiled with CUDA enabled"):
        [cause] = explain(log, shipped)
        assert (cause.id, cause.line) == ("cpu-torch", log.replace(":", ": "))


def test_a_fallback_is_given_only_where_nothing_else_is_known(shipped):
    vague, known = SAMPLES["says-removed"][0], SAMPLES["cpu-torch"][0]
    assert ids(f"{vague}\n{known}", shipped) == ["cpu-torch"]


def test_the_command_keeps_the_package_that_the_code_imported(shipped):
    frames = "".join(f'File "/env/site-packages/{name}/a.py", line 1, in <module>\n' for name in ("trl", "peft"))
    [cause] = explain(f"{frames}AttributeError: module 'numpy' has no attribute 'float'", shipped)
    assert cause.command == "envsolve torch trl peft 'numpy<1.24'"


def test_a_bound_in_the_message_comes_before_its_hint_to_upgrade(shipped):
    log = "ImportError: tokenizers>=0.14 is required for a normal functioning of this module. Try: pip install peft -U"
    assert explain(log, shipped)[0].command == "envsolve torch 'tokenizers>=0.14'"


def test_a_decorators_wrapper_is_not_taken_for_the_caller(shipped):
    log = 'File "/env/site-packages/peft/a.py", line 1, in wrapper\n  return func(*args, **kwargs)\n'
    [cause] = explain(log + SAMPLES["likely-changed-member"][0], shipped)
    assert cause.summary.startswith("This code passes")


def test_the_command_does_not_keep_a_package_beside_its_replacement(shipped):
    log = 'File "/env/site-packages/onnxruntime/capi/a.py", line 1, in run\n' + SAMPLES["onnxruntime-cpu-build"][0]
    assert explain(log, shipped)[0].command == "envsolve torch=none onnxruntime-gpu --detect"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"a 1 requires six{'!=2,' * 9}<5, but you have six 5 which is incompatible", "pip-conflict"),
        ("ImportError: cannot import name Mapping from collections", "python-removed-name"),
        ("File \"/me/seg/a.py\", line 1\nModuleNotFoundError: No module named 'seg.filters'", "not-compiled"),
    ],
    ids=["long-bound", "no-quotes", "unbuilt-checkout"],
)
def test_other_forms_of_a_known_error(shipped, log, cause):
    assert ids(log, shipped) == [cause]


def test_many_vague_errors_do_not_crowd_out_the_first_that_says_more(shipped):
    log = "a.c:1:2: fatal error: zlib.h: No such file or directory\n" + "a.c:3:4: error: expected a type\n" * 500
    assert ids(log, shipped) == ["missing-header"]


def test_a_checkout_of_a_known_project_that_lacks_a_generated_file_is_not_called_damaged(shipped):
    log = "File \"/repo/timm/__init__.py\", line 1, in <module>\nModuleNotFoundError: No module named 'timm.version'"
    [cause] = explain(log, shipped)
    assert "This checkout lacks its own module timm.version" in cause.summary and "pip install -e ." in cause.fix


def test_a_failed_import_without_its_traceback_outlasts_the_error_that_follows_from_it(shipped):
    log = "ModuleNotFoundError: No module named 'einops'\nNameError: name 'einops' is not defined"
    assert ids(log, shipped) == ["missing-module"]


def test_a_program_that_windows_cannot_start_is_missing(shipped):
    log = "hp, ht, pid, tid = _winapi.CreateProcess(executable, args,\nFileNotFoundError: [WinError 2] Not there"
    assert ids(log, shipped) == ["missing-program"]
