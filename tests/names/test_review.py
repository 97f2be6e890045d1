"""The review that reads names in every lock."""

import shutil
from pathlib import Path

import pytest

BASE = "torch=none cuda=none python=3.11 --no-dating"


def release(world, name, version, code, *requires, **how):
    world.wheel(name, version, *requires, files={f"{name}/__init__.py": code}, **{"date": "2026-06-01", **how})


def torch(world, version, code, pythons=("3.10", "3.11")):
    world.wheels("torch", version, files={"torch/__init__.py": code}, pythons=pythons)


@pytest.fixture
def world(world):
    for minor in range(8):
        release(world, "hub", f"1.{minor}", "old = 1" if minor < 3 else "new = 1", date=f"2026-0{minor + 1}-01")
    release(world, "lib", "1.0", "from hub import old", "hub")
    return world


def test_a_free_neighbour_goes_back_to_the_nearest_release_with_the_name(world):
    assert world.lock(f"{BASE} lib").versions["hub"] == "1.2"
    [held] = world.lock("why hub").json["held_by"]
    assert held["bound"] == "<1.3"
    assert "lib/__init__.py imports hub.old, which hub 1.3 removed" in held["reason"]
    assert world.lock("refresh").json["changed"] is False


def test_a_second_lock_reads_no_file_and_works_offline(world):
    world.lock(f"{BASE} lib")
    world.server.requests.clear()
    assert world.lock(f"{BASE} lib -o second").versions["hub"] == "1.2" and not world.asked("/pypi/files")
    assert world.lock(f"{BASE} lib -o third --offline").versions["hub"] == "1.2"


def test_a_kept_neighbour_goes_forwards(world):
    release(world, "modern", "1.0", "import hub\nclass A(hub.new): pass", "hub")
    world.lock(f"{BASE} 'hub<1.2'")
    assert world.lock(f"{BASE} hub modern").versions["hub"] == "1.7"


def test_beside_a_pin_the_user_moves(world):
    release(world, "lib", "2.0", "from hub import new", "hub", date="2026-07-01")
    versions = world.lock(f"{BASE} lib hub==1.1").versions
    assert (versions["lib"], versions["hub"]) == ("1.0", "1.1")


def test_between_two_pins_the_lock_says_what_fails_and_what_mends_it(world):
    release(world, "lib", "2.0", "from hub import new", "hub", date="2026-07-01")
    result = world.lock(f"{BASE} lib==1.0 hub==1.7")
    assert (result.versions["lib"], result.versions["hub"]) == ("1.0", "1.7")
    assert "This will fail: lib/__init__.py imports hub.old" in result.said and "hub<1.3 or lib>=2.0" in result.said


def test_a_move_that_another_package_forbids_refuses_nothing(world):
    release(world, "strict", "1.0", "", "hub>=1.5")
    result = world.lock(f"{BASE} lib strict")
    assert result.versions["hub"] == "1.7" and "This will fail" in result.said


@pytest.mark.parametrize(
    "code",
    ["try:\n from hub import old\nexcept ImportError:\n pass", "def f():\n from hub import old", "from hub import x"],
)
def test_what_is_optional_or_in_no_release_moves_nothing(world, code):
    release(world, "calm", "1.0", code, "hub")
    result = world.lock(f"{BASE} calm")
    assert result.versions["hub"] == "1.7" and "will fail" not in result.said


def test_an_old_dependency_counts_only_if_an_import_reaches_it(world):
    release(world, "relic", "1.0", "from hub import old", "hub", date="2020-01-01")
    release(world, "eager", "1.0", "import relic", "relic")
    release(world, "idle", "1.0", "", "relic")
    assert world.lock(f"{BASE} eager").versions["hub"] == "1.2"
    assert world.lock(f"{BASE} idle -o other").versions["hub"] == "1.7"


def test_python_moves_for_a_module_that_it_has_dropped(world):
    world.sdist("quoter", "1.0", files={"quoter/__init__.py": "import pipes"})
    assert world.lock("torch=none cuda=none 'python>=3.10' quoter").versions["python"].startswith("3.12.")
    [held] = world.lock("why python").json["held_by"][:1]
    assert "imports pipes, which Python 3.13 removed" in held["reason"]
    pinned = world.lock("torch=none cuda=none python=3.13 quoter -o other")
    assert pinned.versions["python"].startswith("3.13.") and "python<3.13 would mend it" in pinned.said


def test_python_moves_to_one_that_the_release_with_the_name_has_wheels_for(world):
    world.wheels("fast", "1.0", files={"fast/__init__.py": "old = 1"}, pythons=("3.9", "3.10"))
    world.wheels("fast", "2.0", files={"fast/__init__.py": ""}, pythons=("3.10", "3.11", "3.12", "3.13", "3.14"))
    release(world, "app", "1.0", "from fast import old", "fast")
    versions = world.lock("torch=none cuda=none app --no-dating").versions
    assert (versions["fast"], versions["python"]) == ("1.0", "3.10.5")


def test_the_framework_moves_unless_the_gpu_needs_it(world):
    torch(world, "2.1.2", "script = 1")
    torch(world, "2.8.0", "")
    release(world, "model", "1.0", "import torch\n@torch.script\ndef f(): pass", "torch")
    assert world.lock("torch model --sources pypi,conda-forge").versions["torch"] == "2.1.2"
    result = world.lock("torch model --gpu RTX5090 --sources pypi,conda-forge -o other")
    assert result.versions["torch"] == "2.8.0" and "torch<2.8.0 would mend it" in result.said


def test_an_undeclared_import_is_supplied_on_the_word_of_an_extra_or_an_earlier_release(world):
    release(world, "engine", "1.0", "")
    release(world, "extra", "1.0", "import engine", "engine; extra == 'cpu'")
    release(world, "forgetful", "1.0", "import engine", "engine", date="2026-01-01")
    release(world, "forgetful", "2.0", "import engine")
    assert "engine" in world.lock(f"{BASE} extra").versions
    assert "imports engine" in world.run("why engine").out
    versions = world.lock(f"{BASE} forgetful -o other").versions
    assert (versions["forgetful"], versions["engine"]) == ("2.0", "1.0")


def test_a_namesake_on_the_index_is_never_looked_up(world):
    release(world, "careless", "1.0", "import hub")
    result = world.lock(f"{BASE} careless")
    assert "hub" not in result.versions and not world.asked("/pypi/simple/hub")
    assert "imports hub, which no locked package has" in result.said


def test_a_conda_package_is_read(world):
    files = {"site-packages/tool/__init__.py": "from hub import old"}
    files["site-packages/tool-1.0.dist-info/METADATA"] = "Name: tool\nVersion: 1.0\n"
    world.conda("tool", "1.0", "pyh_0", "python", subdir="noarch", files=files)
    assert world.lock(f"{BASE} conda::tool hub").versions["hub"] == "1.2"


def test_a_folder_is_read_anew_in_each_lock(world):
    Path("kit/src/kit").mkdir(parents=True)
    Path("kit/pyproject.toml").write_text('[project]\nname = "kit"\nversion = "1"\ndependencies = ["hub"]\n')
    Path("kit/src/kit/__init__.py").write_text("import hub")
    assert world.lock(f"{BASE} ./kit").versions["hub"] == "1.7"
    Path("kit/src/kit/__init__.py").write_text("from hub import old")
    assert world.lock(f"{BASE} ./kit").versions["hub"] == "1.2"


def project(code):
    Path("envsolve.toml").write_text('specs = ["torch=none", "cuda=none", "python=3.11", "hub"]\n')
    Path("train.py").write_text(code)


def test_the_projects_own_functions_count_in_every_lock(world):
    project("import hub\n")
    assert world.lock("lock").versions["hub"] == "1.7"
    project("import hub as h\n\ndef main():\n    return h.old\n")
    assert world.lock("lock").versions["hub"] == "1.2"
    assert "train.py:4 uses hub.old, which hub 1.3 removed" in world.run("why hub").out


def test_a_function_does_not_get_a_name_at_the_cost_of_an_import(world):
    project("from hub import new\nimport hub\n\ndef unused():\n    return hub.old\n")
    result = world.lock("lock")
    assert result.versions["hub"] == "1.7" and "train.py:5 uses hub.old" in result.said


@pytest.mark.parametrize(("path", "text"), [("hub.py", ""), ("compat.py", "import hub\nhub.old = 1")])
def test_what_the_project_supplies_itself_moves_nothing(world, path, text):
    project("import hub\nhub.old\n")
    Path(path).write_text(text)
    assert world.lock("lock").versions["hub"] == "1.7"


def test_a_source_that_fails_leaves_a_note_and_nothing_in_the_cache(world):
    path = "/pypi/files/hub-1.2-py3-none-any.whl"
    body = world.files.pop(path)
    assert "Not checked: whether each import" in world.lock(f"{BASE} lib").said
    world.files[path] = body
    assert world.lock(f"{BASE} lib -o again").versions["hub"] == "1.2"


def test_a_huge_file_is_skipped(world):
    release(world, "huge", "1.0", "from hub import old\n" + "#" * 2_000_000, "hub")
    assert world.lock(f"{BASE} huge").versions["hub"] == "1.7"


def test_a_module_that_only_a_conda_package_has_is_not_missing(world):
    for name, module, code, needs in (("tool", "tool", "import inner", ["parts"]), ("parts", "inner", "", [])):
        files = {f"site-packages/{module}/__init__.py": code}
        files[f"site-packages/{name}-1.0.dist-info/METADATA"] = f"Name: {name}\nVersion: 1.0\n"
        world.conda(name, "1.0", "pyh_0", "python", *needs, subdir="noarch", files=files)
    release(world, "inner", "1.0", "")
    release(world, "extra", "1.0", "import inner", "inner; extra == 'all'")
    assert "inner" not in world.lock(f"{BASE} conda::tool extra").versions


def test_a_vendored_module_in_a_folder_named_for_its_version_is_not_missing(world):
    files = {"logger/__init__.py": "import logger_gql", "logger/vendor/gql-0.2.0/logger_gql/__init__.py": ""}
    world.wheel("logger", "1.0", files=files)
    assert "no locked package has" not in world.lock(f"{BASE} logger").said


def test_the_metadata_and_the_names_of_a_small_wheel_take_one_request(world):
    release(world, "single", "1.0", "from hub import new", "hub")
    world.lock(f"{BASE} single")
    assert len([path for path in world.asked("/pypi/files") if "single" in path and path.endswith(".whl")]) == 1


def test_a_part_that_users_import_by_name_moves_only_a_required_package(world):
    def toolbox(name, code, *requires):
        world.wheel(name, "1.0", *requires, files={f"{name}/__init__.py": "", f"{name}/part.py": code})

    toolbox("required", "from hub import old", "hub")
    toolbox("optional", "from hub import old\nimport engine", "engine; extra == 'all'", "hub; extra == 'all'")
    release(world, "engine", "1.0", "")
    assert world.lock(f"{BASE} required").versions["hub"] == "1.2"
    versions = world.lock(f"{BASE} optional hub -o second").versions
    assert versions["hub"] == "1.7" and "engine" not in versions
    assert "will fail" not in world.lock(f"{BASE} required hub==1.7 -o third").said


def test_a_cap_in_the_importers_extras_is_not_taken_for_the_release_that_removed_a_module(world):
    for version, modules in (("68.0", ["pkg_resources"]), ("81.0", ["pkg_resources"]), ("82.0", [])):
        world.wheel("setuptools", version, files={f"{name}/__init__.py": "" for name in ["setuptools", *modules]})
    release(world, "legacy", "1.0", "import pkg_resources", "setuptools", "setuptools<69; extra == 'all'")
    assert world.lock(f"{BASE} legacy").versions["setuptools"] == "81.0"
    assert "which setuptools 82" in world.lock("why setuptools").json["held_by"][0]["reason"]


def test_an_old_dependency_that_only_a_function_imports_still_gets_pkg_resources(world):
    for version, modules in (("81.0", ["pkg_resources"]), ("82.0", [])):
        files = {f"{name}/__init__.py": "" for name in ["setuptools", *modules]}
        world.wheel("setuptools", version, files=files, date="2026-02-01")
    release(world, "codec", "1.0", "import pkg_resources", date="2022-12-01")
    release(world, "video", "1.0", "def find():\n    import codec\nPATH = find()", "codec", "setuptools")
    result = world.lock(f"{BASE} video")
    assert result.versions["setuptools"] == "81.0" and "will fail" not in result.said


def test_a_submodule_that_a_function_of_its_name_hides_is_not_imported(world):
    release(world, "engine", "1.0", "")
    files = {
        "board/__init__.py": "from .io import widget",
        "board/io/__init__.py": "def widget(): pass",
        "board/io/widget.py": "import engine",
    }
    world.wheel("board", "1.0", "engine; extra == 'all'", files=files)
    world.wheel("table", "1.0", "engine; extra == 'all'", files=_renamed(files | {"board/io/__init__.py": ""}))
    assert "engine" not in world.lock(f"{BASE} board").versions
    assert "engine" in world.lock(f"{BASE} table -o other").versions


def _renamed(files):
    return {path.replace("board", "table"): code for path, code in files.items()}


def test_a_package_that_may_put_its_own_folder_on_the_path_is_not_said_to_fail(world):
    world.wheel("xray", "1.0", files={"xray/__init__.py": "import model", "xray/baseline/model/__init__.py": ""})
    assert "will fail" not in world.lock(f"{BASE} xray").said


def test_a_name_that_only_conda_uses_is_not_looked_up_on_pypi(world):
    files = {"site-packages/plots/__init__.py": "from hub import old"}
    files["site-packages/plots-1.0.dist-info/METADATA"] = "Name: plots\nVersion: 1.0\n"
    world.conda("plots-base", "1.0", "pyh_0", "python", subdir="noarch", files=files)
    files = {"site-packages/tool/__init__.py": "import plots"}
    files["site-packages/tool-1.0.dist-info/METADATA"] = "Name: tool\nVersion: 1.0\n"
    world.conda("tool", "1.0", "pyh_0", "python", "plots-base", subdir="noarch", files=files)
    assert "Not checked" not in world.lock(f"{BASE} conda::tool").said
    assert not world.asked("/pypi/simple/plots-base")


def test_a_release_that_the_mirror_blocks_leaves_the_other_names_checked(world):
    def refuse(handler, _):
        handler.send_error(403)
        return True

    release(world, "blocked", "1.0", "")
    world.lock(f"{BASE} blocked -o first")
    for kind in ("module-files-*", "missing-names"):
        shutil.rmtree(next(Path("..", "cache").glob(f"values-*/{kind}")))
    world.server.faults[r"blocked-1\.0.*\.whl$"] = refuse
    result = world.lock(f"{BASE} lib blocked")
    assert result.versions["hub"] == "1.2" and "Not checked: the imports of blocked" in result.said


def test_a_name_that_a_later_release_only_lists_moves_nothing(world):
    release(world, "native", "1.0", "")
    release(world, "native", "2.0", "__all__ = ['FloatTensor']")
    release(world, "app", "1.0", "from native import FloatTensor", "native")
    assert "will fail" not in world.lock(f"{BASE} app native==1.0").said


def test_a_slide_that_avoids_a_fault_does_not_say_that_the_lock_will_fail(world):
    release(world, "strict", "1.0", "", "hub", date="2024-06-01")
    release(world, "strict", "2.0", "", "hub>=1.5", date="2026-07-01")
    said = world.lock(f"{BASE} lib==1.0 strict").said
    assert "with a later strict an import would fail: lib/__init__.py imports hub.old" in said
    assert "This will fail" not in said


def test_an_alternative_says_what_will_fail_in_it(world):
    release(world, "strict", "1.0", "", "hub>=1.5")
    offers = world.lock(f"{BASE} lib strict hub==1.1").json["alternatives"]
    [moved] = [offer["summary"] for offer in offers if offer["summary"].startswith("another hub")]
    assert "This will fail: lib/__init__.py imports hub.old" in moved


def test_an_alternative_also_moves_a_pin_that_would_fail_in_it(world):
    release(world, "strict", "1.0", "", "hub>=1.5")
    release(world, "lib", "2.0", "from hub import new", "hub", date="2026-07-01")
    offers = world.lock(f"{BASE} lib==1.0 strict hub==1.1").json["alternatives"]
    [moved] = [offer["summary"] for offer in offers if offer["summary"].startswith("another hub")]
    assert "lib 2.0" in moved and "This will fail" not in moved


CONFIG = "from dataclasses import dataclass\n@dataclass\nclass Job: ...\n@dataclass\nclass Run:\n  job: Job = Job()\n"


def test_a_pinned_release_with_a_default_that_python_311_refuses_gets_an_older_python(world):
    release(world, "conf", "1.1", CONFIG)
    assert world.lock("torch=none cuda=none conf==1.1").versions["python"].startswith("3.10")
    assert "with an unhashable default, which Python 3.11 removed" in world.lock(f"{BASE} conf==1.1 -o new").said


def test_an_optional_name_is_followed_where_its_package_is_locked_but_not_yet_listed(world):
    listing = "if TYPE_CHECKING:\n    if is_engine_available():\n        from ._model import Model\n"
    files = {"lazy/__init__.py": f"{listing}else:\n    sys.modules[__name__] = Lazy()\n"}
    files["lazy/_model.py"] = "import engine\nfrom hub import old\n"
    world.wheel("lazy", "1.0", "engine", "hub", files=files, date="2026-08-01")
    release(world, "engine", "1.0", "")
    release(world, "app", "1.0", "from lazy import Model", "lazy")
    assert world.lock(f"{BASE} app lazy").versions["hub"] == "1.2"
