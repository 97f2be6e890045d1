"""What repair finds, and which changes it chooses."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import archives, broken
from support.broken import SITE, install, module, moves, repair, runs, state, venv, versions
from support.world import HOST_PYTHON, native


def test_a_sound_environment_is_left_as_it_is_and_costs_no_request(hub):
    venv(hub, "app==1.0", "hub==1.0")
    before, asked = state(), len(hub.server.requests)
    code, result = repair(hub)
    assert (code, result["status"], result["changes"]) == (0, "sound", [])
    assert state() == before
    assert len(hub.server.requests) == asked


def test_a_dependency_moves_before_what_the_user_named_and_no_further_than_it_must(upgraded):
    module(upgraded, "other", "1.0")
    module(upgraded, "other", "2.0")
    install(upgraded, "other==1.0")
    code, result = repair(upgraded)
    assert (code, result["status"]) == (0, "repaired")
    assert versions() == {"app": "1.0", "hub": "1.1", "other": "1.0"}
    assert result["changes"][0]["mends"] == ["app 1.0 uses hub.old, which hub 2.1 does not have"]
    assert runs("import app")
    assert not list(SITE.glob("*/direct_url.json"))  # which would put a path into `pip freeze`


def test_keep_moves_the_other_side(upgraded):
    assert moves(repair(upgraded, "--dry-run --keep Hub")[1]) == {"app": "2.0"}


def test_with_no_repair_it_says_why_and_offers_init(upgraded):
    before = state()
    code, result = repair(upgraded, "--yes --keep hub --keep app")
    assert (code, result["status"]) == (1, "unrepairable")
    assert result["unmended"][0]["reasons"] == ["--keep holds hub", "--keep holds app"]
    assert result["init"] == "envsolve init app==1.0 hub==2.1"
    assert state() == before


def test_the_init_that_is_offered_locks(hub):
    module(hub, "old", "1.0", code="import collections; collections.Mapping")
    venv(hub, "old", "app==1.0", "hub==1.0")
    code, result = repair(hub)
    assert (code, result["init"]) == (1, "envsolve init app old")
    assert hub.run(result["init"].removeprefix("envsolve ")).code == 0


def test_the_command_that_the_plan_shows_mends_it(upgraded):
    [command] = repair(upgraded, "--dry-run")[1]["commands"]
    broken.uv(upgraded, *shlex.split(command)[1:])
    assert runs("import app")


def test_one_change_is_taken_before_two(hub):
    module(hub, "plugin", "1.0", "hub>=2")
    module(hub, "plugin", "0.9", "hub")
    venv(hub, "app==1.0", "hub==2.1", "plugin==1.0")
    assert moves(repair(hub, "--dry-run")[1]) == {"app": "2.0"}


def test_a_missing_dependency_is_added_with_what_it_needs_under_its_extra(hub):
    module(hub, "tool", "1.0", "store[net]<2")
    for version in ("1.0", "1.5", "2.0"):
        module(hub, "store", version, "hub<2; extra == 'net'", "app; extra == 'other'")
    venv(hub, "tool")
    assert repair(hub)[0] == 0
    assert versions() == {"tool": "1.0", "store": "1.5", "hub": "1.1"}


def test_a_package_does_not_escape_a_bound_by_going_back_to_before_it_had_one(hub):
    module(hub, "strict", "0.1", "hub")
    module(hub, "strict", "1.0", "hub<2")
    venv(hub, "strict==1.0", "hub==2.1")
    assert repair(hub, "--dry-run --keep hub")[1]["status"] == "unrepairable"


def test_an_error_that_names_nothing_is_found_by_trying_releases(world):
    for minor in range(1, 7):
        module(world, "arrays", f"1.{minor}", code=f"ABI = {1 + (minor > 3)}", date=f"2022-0{minor}-01")
    check = "import arrays\nif arrays.ABI != 1: raise ValueError('dtype size changed')"
    module(world, "frames", "1.0", "arrays", code=check, date="2022-01-15")
    venv(world, "frames", "arrays==1.6")
    code, result = repair(world)
    assert (code, moves(result), result["tried"]) == (0, {"arrays": "1.3"}, True)


def test_a_fault_that_hides_behind_another_is_mended_too(hub):
    module(hub, "codec", "1.0", code="def parse(text, strict): ...", date="2021-01-01")
    module(hub, "codec", "2.0", code="def parse(text): ...", date="2023-01-01")
    code = "from hub import old\nimport codec\ncodec.parse('', True)"
    module(hub, "both", "1.0", "hub", "codec", code=code, date="2021-07-01")
    venv(hub, "both", "hub==2.1", "codec==2.0")
    assert moves(repair(hub)[1]) == {"codec": "1.0", "hub": "1.1"}


def test_a_name_that_only_a_part_of_a_package_misses_is_found_by_reading(hub):
    parts = {"lazy/models.py": "from hub import old", "lazy/plots.py": "import absent_extra\nfrom hub import gone"}
    module(hub, "lazy", "1.0", "hub", files=parts, date="2021-07-01")
    venv(hub, "lazy", "hub==2.1")
    assert runs("import lazy")
    assert moves(repair(hub)[1]) == {"hub": "1.1"}
    assert runs("import lazy.models")


def test_a_name_that_the_reader_wrongly_misses_is_no_fault(hub):
    module(hub, "patcher", "1.0", "hub", code="import hub\nexec('hub.ol' + 'd = 1')\nfrom hub import old")
    venv(hub, "patcher", "hub==2.1")
    assert repair(hub)[1]["status"] == "sound"


def test_what_can_be_mended_is_though_another_fault_cannot(upgraded):
    module(upgraded, "hopeless", "1.0", "nowhere")
    install(upgraded, "hopeless")
    code, result = repair(upgraded)
    assert (code, result["status"], moves(result)) == (1, "improved", {"hub": "1.1"})
    assert [fault["packages"] for fault in result["remaining"]] == [["nowhere", "hopeless"]]


def test_a_local_install_and_a_release_that_no_index_has_stay(hub):
    filename, body = archives.wheel("hub", "2.1", "py3-none-any", files={"hub/__init__.py": "def new(): ..."})
    Path(filename).write_bytes(body)
    venv(hub, "app==1.0", f"./{filename}")
    assert moves(repair(hub, "--dry-run")[1]) == {"app": "2.0"}
    install(hub, "--reinstall", "hub==2.1")
    hub.remove("hub", "2.1")
    assert moves(repair(hub, "--dry-run")[1]) == {"app": "2.0"}


def test_an_editable_project_stays_and_what_it_imports_moves(hub):
    venv(hub, "hub==2.1")
    Path("mine").mkdir()
    Path("mine/mine.py").write_text("from hub import old\n")
    (info := SITE / "mine-0.1.dist-info").mkdir()
    (info / "METADATA").write_text(archives.metadata("mine", "0.1", ["hub"]))
    (info / "top_level.txt").write_text("mine\n")
    (info / "RECORD").write_text("__editable__.mine.pth,,\n")
    (SITE / "__editable__.mine.pth").write_text(f"{Path('mine').resolve()}\n")
    assert repair(hub)[0] == 0
    assert versions() == {"mine": "0.1", "hub": "1.1"}


def test_lost_code_is_installed_again_and_lost_tests_are_left_alone(hub):
    module(hub, "slim", "1.0", files={"slim/tests/test_it.py": "", "slim/core.py": ""})
    venv(hub, "slim")
    shutil.rmtree(SITE / "slim/tests")
    code, result = repair(hub)
    assert (code, result["status"], len(result["notes"])) == (0, "sound", 1)
    (SITE / "slim/core.py").unlink()
    assert moves(repair(hub)[1]) == {"slim": "1.0"}
    assert runs("import slim.core")


def test_of_two_packages_with_the_same_files_the_later_goes_and_the_other_is_installed_again(world):
    for name in ("vision", "vision-lite"):
        world.wheel(name, "1.0", files={"cv/__init__.py": "", "cv/core.py": f"flavour = {name!r}"})
    venv(world, "vision")
    install(world, "vision-lite")
    for info in sorted(SITE.glob("vision*-info")):  # real wheels have hashes, by which the two are told apart
        record = (info / "RECORD").read_text().replace("cv/core.py,,", f"cv/core.py,sha256={info.name},")
        (info / "RECORD").unlink()
        (info / "RECORD").write_text(record)
    assert moves(repair(world)[1]) == {"vision": "1.0", "vision-lite": None}
    assert runs("import cv.core; assert cv.core.flavour == 'vision'")


def test_a_package_that_stands_in_for_a_required_one_is_no_fault(world):
    world.wheel("opencv-python-headless", "4.9.0", files={"cv2/__init__.py": ""})
    module(world, "tracker", "1.0", "opencv-python", code="import cv2")
    venv(world, "tracker", "opencv-python-headless")
    assert repair(world)[1]["status"] == "sound"


def torch(world, version, cuda, *requires):
    files = {"torch/__init__.py": "", "torch/version.py": f"cuda = {cuda!r}\n"}
    world.wheel("torch", version, *requires, tag=native(HOST_PYTHON), files=files)


def torchvision(world, version, its_torch):
    world.wheel("torchvision", version, f"torch=={its_torch}", tag=native(HOST_PYTHON))


def test_a_small_package_moves_before_torch(world):
    torch(world, "2.2.2", "12.1")
    torch(world, "2.3.1", "12.1")
    torchvision(world, "0.17.2", "2.2.2")
    torchvision(world, "0.18.1", "2.3.1")
    venv(world, "torch==2.2.2", "torchvision==0.18.1", "numpy==2.1.0")
    assert moves(repair(world, "--dry-run")[1]) == {"numpy": "1.26.4", "torchvision": "0.17.2"}


def test_a_torch_too_new_for_the_driver_goes_back_with_its_companions_and_libraries(world):
    torch(world, "2.0.1", "11.7", "nvidia-cudnn-cu11")
    torch(world, "2.3.1", "12.1", "nvidia-cudnn-cu12")
    torchvision(world, "0.15.2", "2.0.1")
    torchvision(world, "0.18.1", "2.3.1")
    for name in ("nvidia-cudnn-cu11", "nvidia-cudnn-cu12"):
        world.wheel(name, "8.9", files={"nvidia/cudnn/lib/libcudnn.so.8": name})
    venv(world, "torch==2.3.1", "torchvision==0.18.1", "nvidia-cudnn-cu12")
    assert repair(world)[1]["status"] == "sound"
    assert repair(world, "--yes --gpu V100 --driver 470.82")[0] == 0
    assert versions() == {"torch": "2.0.1", "torchvision": "0.15.2", "nvidia-cudnn-cu11": "8.9"}


def test_a_library_that_goes_with_its_torch_is_said_to_be_unneeded(world):
    torch(world, "2.0.1", "11.7")
    torch(world, "2.3.1", "12.1", "nvidia-cusolver-cu12")
    world.wheel("nvidia-cusolver-cu12", "11.4", "nvidia-cublas-cu12")
    world.wheel("nvidia-cublas-cu12", "12.1")
    venv(world, "torch==2.3.1", "nvidia-cusolver-cu12", "nvidia-cublas-cu12")
    changes = repair(world, "--dry-run --gpu V100 --driver 470.82")[1]["changes"]
    removed = [change for change in changes if change["to"] is None]
    assert len(removed) == 2
    assert not any("has none" in reason for change in removed for reason in change["mends"])


def test_what_an_extra_of_a_dependency_brought_is_not_taken_to_be_named(world):
    module(world, "old", "1.0", "kit[Fast_IO]", code="import collections; collections.Mapping")
    module(world, "kit", "1.0", "engine; extra == 'fast-io'", "plots; extra == 'plots'")
    for name in ("engine", "plots"):
        module(world, name, "1.0")
    venv(world, "old", "kit", "engine", "plots")
    assert repair(world)[1]["init"] == "envsolve init old plots"


def test_a_cpu_torch_is_a_fault_only_on_a_gpu_machine(world):
    torch(world, "2.3.1", "12.1")
    files = {"torch/__init__.py": "", "torch/version.py": "cuda = None\n"}
    world.publish("torch", *archives.wheel("torch", "2.3.1+cpu", native(HOST_PYTHON), files=files), index="other")
    broken.uv(world, "venv", "--python", sys.executable, "env")
    install(world, "--default-index", f"{world.url}/other/simple", "torch")
    assert repair(world)[1]["status"] == "sound"
    code, result = repair(world, "--yes --gpu A100 --driver 535.161")
    assert (code, result["faults"][0]["id"], versions()) == (0, "cpu-torch", {"torch": "2.3.1"})


def test_a_build_for_an_old_driver_comes_from_the_makers_host(world, monkeypatch):
    monkeypatch.setenv("ENVSOLVE_SOURCES", "pypi,pytorch")
    torch(world, "2.3.1", "12.1")
    world.hosted("/pytorch/cu118/torch/", "torch", "2.3.1+cu118", tag=native(HOST_PYTHON, "linux_x86_64"))
    venv(world, "torch==2.3.1")
    code, result = repair(world, "--yes --gpu V100 --driver 470.82")
    assert (code, versions()) == (0, {"torch": "2.3.1+cu118"})
    assert "/pytorch/cu118/torch/torch-2.3.1" in result["commands"][0]


def test_pip_installs_into_its_own_venv_and_a_dependency_does_not_become_requested(hub):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    install(hub, *broken.bundled_pip(), "app==1.0", "hub==2.1")
    for info in SITE.glob("[ah]*-info"):
        (info / "INSTALLER").write_text("pip\n")
    (SITE / "hub-2.1.dist-info/REQUESTED").unlink()
    assert repair(hub)[0] == 0
    assert (SITE / "hub-1.1.dist-info/INSTALLER").read_text() == "pip\n"
    assert not (SITE / "hub-1.1.dist-info/REQUESTED").exists()
    assert repair(hub)[1]["notes"] == []


def test_a_name_that_a_function_misses_is_a_fault_only_if_it_was_there_in_its_day(hub):
    module(hub, "caller", "1.0", "hub", code="import hub\ndef run(): return hub.old()", date="2021-07-01")
    module(hub, "dead", "1.0", "hub", code="import hub\ndef unused(): return hub.never()", date="2021-07-01")
    venv(hub, "dead", "hub==2.1")
    assert repair(hub)[1]["status"] == "sound"
    install(hub, "caller")
    assert moves(repair(hub)[1]) == {"hub": "1.1"}
    assert runs("import caller; caller.run()")


def test_a_name_that_an_allowed_older_release_does_not_have_yet_is_no_fault(hub):
    module(hub, "careful", "1.0", "hub>=1", code="import hub\ndef only_with_2(): return hub.new()", date="2023-02-01")
    venv(hub, "careful", "hub==1.1")
    assert repair(hub)[1]["status"] == "sound"


def test_a_project_named_for_another_cuda_gives_way_to_its_twin(world):
    torch(world, "2.3.1", "12.1")
    for name in ("cupy-cuda11x", "cupy-cuda12x"):
        world.wheel(name, "13.3.0", files={"cupy/__init__.py": ""})
    venv(world, "torch", "cupy-cuda11x")
    assert repair(world)[0] == 0
    assert versions() == {"torch": "2.3.1", "cupy-cuda12x": "13.3.0"}


def test_an_old_style_editable_install_is_not_replaced_by_its_namesake_and_its_bounds_count(hub):
    module(hub, "mine", "9.0")
    module(hub, "tool", "1.0", "mine")
    venv(hub, "tool", "hub==2.1")
    (info := Path("checkout/mine.egg-info")).mkdir(parents=True)
    (info / "PKG-INFO").write_text(archives.metadata("mine", "0.1"))
    (info / "requires.txt").write_text("hub<1.1\n")
    (info / "top_level.txt").write_text("mine\nno-module\n")
    Path("checkout/mine.py").write_text("")
    for name in ("mine.egg-link", "easy-install.pth"):
        (SITE / name).write_text(f"{info.parent.resolve()}\n")
    code, result = repair(hub)
    assert (code, moves(result)) == (0, {"hub": "1.0"})


def test_an_error_that_a_missing_requirement_explains_moves_nothing_else(hub):
    module(hub, "dates", "1.0")
    code = "import hub\ntry: import dates\nexcept ImportError: raise ImportError('cannot start') from None"
    module(hub, "frames", "1.0", "hub", "dates", code=code, date="2021-07-01")
    venv(hub, "hub==2.1")
    install(hub, "frames")
    assert moves(repair(hub, "--dry-run")[1]) == moves(repair(hub)[1]) == {"dates": "1.0"}


def test_a_package_that_removed_a_name_goes_back_to_the_time_of_its_latest_user(hub):
    """hub 1.2 has the name, but came after app, and changed the call."""
    module(hub, "hub", "1.2", code="def old(required): ...", date="2022-01-01")
    venv(hub, "app==1.0", "hub==2.1")
    assert moves(repair(hub)[1]) == {"hub": "1.1"}
    assert runs("import app; app.old()")
    module(hub, "recent", "1.0", "hub", date="2022-02-01")
    install(hub, "recent", "hub==2.1")
    assert moves(repair(hub)[1]) == {"hub": "1.2"}


def test_a_package_that_is_added_does_not_go_back_to_when_it_needed_nothing(world):
    parts = ("certs", "codecs2", "pools")
    for part in parts:
        module(world, part, "1.0")
    module(world, "fetch", "1.0")
    module(world, "fetch", "2.0", *parts)
    module(world, "tool", "1.0", "fetch")
    venv(world, "tool")
    assert moves(repair(world, "--dry-run")[1]) == {"fetch": "2.0", **dict.fromkeys(parts, "1.0")}


def test_the_setuptools_that_a_venv_came_with_moves_before_what_the_user_named(world):
    for version, date, modules in (("81.0", "2022-01-01", ["pkg_resources"]), ("82.0", "2023-01-01", [])):
        files = {f"{name}/__init__.py": "" for name in ["setuptools", *modules]}
        world.wheel("setuptools", version, files=files, date=date)
    module(world, "legacy", "1.0", code="import pkg_resources", date="2021-01-01")
    module(world, "legacy", "1.1", date="2023-02-01")
    venv(world, "setuptools==82.0")
    install(world, "legacy==1.0")
    assert moves(repair(world, "--dry-run")[1]) == {"setuptools": "81.0"}


def test_the_older_of_two_packages_does_not_go_further_back_while_it_can_go_forward(hub):
    module(hub, "helper", "1.0")
    module(hub, "tool", "0.9", "hub", date="2021-02-01")
    module(hub, "tool", "1.0", "hub", code="from hub import old", date="2021-07-01")
    module(hub, "tool", "2.0", "hub", "helper", code="from hub import new", date="2022-07-01")
    venv(hub, "tool==1.0", "hub==2.1")
    assert moves(repair(hub, "--dry-run --keep hub")[1]) == {"helper": "1.0", "tool": "2.0"}


def test_a_stray_module_that_wants_an_undeclared_package_is_no_fault_and_hides_none(hub):
    stray = {"lint_plugins/__init__.py": "import astroid"}
    module(hub, "tool", "1.0", "hub", code="from hub import old", date="2021-07-01", files=stray)
    venv(hub, "tool", "hub==1.1")
    assert repair(hub)[1]["status"] == "sound"
    install(hub, "hub==2.1")
    assert moves(repair(hub)[1]) == {"hub": "1.1"}
