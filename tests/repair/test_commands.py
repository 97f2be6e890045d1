"""repair --prove-with: the faults that only the user's own command shows."""

from pathlib import Path

import pytest
from support.broken import ENV, conda_environment, conda_module, install, module, moves, repair, state, venv, versions
from support.world import HOST_PYTHON

from envsolve.workflows.repair import planning, proof

PROVE = "--prove-with 'python use.py'"
DATES = {"1.0": "2021-01-01", "1.1": "2021-06-01", "2.0": "2022-06-01", "2.1": "2023-01-01"}
CLIENT = "import web\ndef get():\n    assert web.fetch() == 'text', 'wrong kind'\ndef main():\n    get()"


def fetch(answer):
    return f"def fetch():\n    return {answer!r}"


@pytest.fixture
def web(world):
    """`web` 2 gives another answer than `client` expects. No name has changed, so no import or reading shows it."""
    for version, date in DATES.items():
        module(world, "web", version, code=fetch("text" if version < "2" else b"bytes"), date=date)
        module(world, "bystander", version, date=date)
    script = {"client-1.0.dist-info/entry_points.txt": "[console_scripts]\nclient = client:main\n"}
    module(world, "client", "1.0", "bystander", "web", code=CLIENT, date="2021-07-01", files=script)
    Path("use.py").write_text("import client\nclient.get()\n")
    return world


@pytest.fixture
def failing(web):
    venv(web, "client==1.0", "web==2.1", "bystander==2.1")
    return web


def test_without_the_command_it_is_sound_and_the_option_is_named(failing):
    done = failing.run("repair env")
    assert done.code == 0
    assert "envsolve repair env --prove-with COMMAND" in done.out


def test_the_dependency_at_fault_goes_back_and_no_other(failing):
    before = state()
    code, result = repair(failing, f"--yes {PROVE}")
    assert (code, result["status"], result["tried"], moves(result)) == (0, "repaired", True, {"web": "1.1"})
    summary = "`python use.py` fails in client with AssertionError: wrong kind"
    assert result["faults"] == [{"id": "command", "packages": ["client"], "summary": summary}]
    assert repair(failing, f"--yes {PROVE}")[1]["status"] == "sound"
    assert repair(failing, "--undo")[0] == 0
    assert state() == before


def test_a_script_of_the_environment_runs_the_copy_and_is_left_as_it_was(failing):
    script = (ENV / "bin/client").read_bytes()
    assert moves(repair(failing, "--yes --prove-with client")[1]) == {"web": "1.1"}
    assert (ENV / "bin/client").read_bytes() == script


def test_before_consent_the_plan_is_a_guess_and_the_command_runs_once(failing):
    done = failing.run("repair env --prove-with 'echo >> runs; python use.py'")
    assert (done.code, Path("runs").read_text()) == (1, "\n")
    assert "web 2.1 -> 1.1" in done.out
    assert "It is a guess" in done.out


def test_a_release_is_tried_with_what_it_requires(web):
    code = "import core\nassert core.__version__ == __version__, 'another core'\n"
    for version, date in DATES.items():
        module(web, "core", version, date=date)
        answer = fetch("text" if version == "1.0" else b"bytes")
        module(web, "model", version, f"core=={version}", code=code + answer, date=date)
    module(web, "client", "1.1", "model", code=CLIENT.replace("web", "model"), date="2021-02-01")
    venv(web, "client==1.1", "model==2.1", "core==2.1")
    assert moves(repair(web, f"--yes --keep client {PROVE}")[1]) == {"core": "1.0", "model": "1.0"}


def test_a_release_that_only_changes_the_error_is_passed_over(failing):
    module(failing, "client", "1.1", "web", code=CLIENT.replace("wrong kind", "still wrong"), date="2021-08-01")
    module(failing, "client", "1.2", "web", code="def get(): ...", date="2023-02-01")
    assert moves(repair(failing, f"--yes --keep web {PROVE}")[1]) == {"client": "1.2"}


def test_two_faults_in_turn_are_both_mended(web):
    for version, date in DATES.items():
        module(web, "store", version, code=fetch("text" if version < "2" else None), date=date)
    code = CLIENT.replace("def main", "    import store\n    store.fetch().upper()\ndef main")
    module(web, "client", "1.1", "web", "store", code=code, date="2021-07-02")
    venv(web, "client==1.1", "web==2.1", "store==2.1")
    assert moves(repair(web, f"--yes --keep client {PROVE}")[1]) == {"store": "1.1", "web": "1.1"}


def test_the_users_own_code_may_be_what_needs_another_release(web):
    Path("use.py").write_text("import web\nassert web.fetch() == 'text'\n")
    venv(web, "web==2.1", "bystander==2.1")
    assert moves(repair(web, f"--yes {PROVE}")[1]) == {"web": "1.1"}


def test_a_name_that_the_script_misses_is_planned_for_by_reading(hub):
    Path("use.py").write_text("from hub import old\n")
    venv(hub, "hub==2.1")
    assert moves(repair(hub, f"--dry-run {PROVE}")[1]) == {"hub": "1.1"}


def test_a_well_known_package_that_the_script_lacks_is_added(web):
    web.wheel("pyyaml", "6.0", files={"yaml/__init__.py": ""})
    Path("use.py").write_text("import yaml\n")
    venv(web, "web==2.1")
    assert moves(repair(web, f"--yes {PROVE}")[1]) == {"pyyaml": "6.0"}


def test_a_slip_in_the_script_changes_nothing_and_no_new_environment_is_offered(failing):
    Path("use.py").write_text("import web\nprint(object(), misspelt)\n")
    before = state()
    code, result = repair(failing, f"--yes {PROVE}")
    assert (code, result["status"], result["init"]) == (1, "unrepairable", None)
    assert "NameError" in result["unmended"][0]["summary"]
    assert state() == before


def test_an_error_with_an_address_in_it_is_the_same_error_each_time(failing):
    Path("runs").touch()
    Path("use.py").write_text("import web\nopen('runs', 'a').write('.')\nraise ValueError(object())\n")
    assert repair(failing, f"--yes {PROVE}")[1]["unmended"][0]["reasons"] == [
        f"no other release of web for Python {HOST_PYTHON} clears it"
    ]
    assert len(Path("runs").read_text()) == 3  # as it is, and with the nearest and the oldest release


def test_a_broken_import_is_mended_though_the_script_then_fails_by_itself(upgraded):
    Path("use.py").write_text("import app\nraise SystemExit('no data')\n")
    code, result = repair(upgraded, f"--yes {PROVE}")
    assert (code, result["status"], versions()["hub"]) == (1, "improved", "1.1")
    assert [fault["id"] for fault in result["remaining"]] == ["command"]


def test_a_repair_of_an_import_must_not_break_the_command(upgraded):
    Path("use.py").write_text("from hub import new\n")
    assert moves(repair(upgraded, f"--yes {PROVE}")[1]) == {"app": "2.0"}


def test_a_conda_package_is_tried_too(web):
    web.installable()
    for version in ("1.1", "2.1"):
        conda_module(web, "web", version, code=fetch("text" if version < "2" else b"bytes"))
    conda_environment(web, "web 2.1.*")
    install(web, "client==1.0", "bystander==2.1")
    result = repair(web, f"--yes {PROVE}")[1]
    assert (result["status"], result["changes"][0]["manager"], moves(result)) == ("repaired", "conda", {"web": "1.1"})


def test_the_command_gets_the_users_own_variables(failing, monkeypatch):
    Path("lib").mkdir()
    Path("lib/mine.py").touch()
    monkeypatch.setenv("PYTHONPATH", "lib")
    assert repair(failing, "--prove-with 'python -m mine'")[1]["status"] == "sound"


@pytest.mark.parametrize("command", ["env/bin/python use.py", ". ./env/bin/activate && python use.py"])
def test_a_path_into_the_environment_is_refused(failing, command):
    done = failing.run(f"repair env --yes --prove-with '{command}'")
    assert done.code == 2
    assert "needs no path into it" in done.err


def test_a_command_that_does_not_end_is_refused(failing, monkeypatch):
    monkeypatch.setattr(proof, "MINUTES", 0)
    done = failing.run("repair env --yes --prove-with 'sleep 60'")
    assert done.code == 2
    assert "did not end" in done.err


def test_an_empty_command_is_refused(failing):
    assert failing.run("repair env --prove-with ' '").code == 2


def test_a_move_that_brings_another_package_says_what_it_mends(failing):
    module(failing, "helper", "1.0")
    for version in ("1.0", "1.1"):
        failing.remove("web", version)
    module(failing, "web", "1.2", "helper", code=fetch("text"), date="2021-06-15")
    changes = repair(failing, f"--yes --keep client {PROVE}")[1]["changes"]
    assert {change["name"]: change["mends"] for change in changes} == {
        "helper": ["web 1.2 needs helper, and the environment has none"],
        "web": ["`python use.py` fails in client with AssertionError: wrong kind"],
    }


def test_a_guess_follows_what_the_error_names_before_a_date(hub):
    for version, date in DATES.items():
        module(hub, "bystander", version, date=date)
    for version in ("1.0", "1.1"):
        hub.remove("hub", version)
    module(hub, "helper", "1.0")
    module(hub, "hub", "1.2", "helper", code="def old(): ...", date="2021-06-15")
    module(hub, "app", "1.1", "bystander", code="def run():\n    from hub import old", date="2021-07-02")
    Path("use.py").write_text("import app\napp.run()\n")
    venv(hub, "app==1.1", "hub==2.1", "bystander==2.1")
    assert moves(repair(hub, f"--dry-run {PROVE}")[1]) == {"helper": "1.0", "hub": "1.2"}


def test_with_no_traceback_the_dependencies_of_what_the_script_imports_are_tried(failing):
    Path("use.py").write_text("import client, sys\nsys.tracebacklimit = 0\nclient.get()\n")
    assert moves(repair(failing, f"--yes {PROVE}")[1]) == {"web": "1.1"}


def test_an_environment_that_matches_its_lock_keeps_what_was_added_and_is_sent_to_the_lock(web):
    assert web.run(f"web==2.1 torch=none python={HOST_PYTHON} --sources pypi").code == 0
    assert web.run("install env").code == 0
    install(web, "client==1.0", "bystander==2.1")
    code, result = repair(web, f"--yes {PROVE}")
    assert (code, result["status"], result["changes"]) == (1, "unrepairable", [])
    assert "--prove-with" in result["unmended"][0]["reasons"][0]


def test_for_a_package_that_is_not_installed_no_other_dependency_is_tried(web):
    helpers = [f"helper{number}" for number in range(4)]
    for name in helpers:
        module(web, name, "1.0")
    web.wheel("pyyaml", "6.0", *helpers, files={"yaml/__init__.py": ""})
    Path("use.py").write_text("import client\nopen('runs', 'a').write('.')\nimport yaml\n")
    venv(web, "client==1.0", "web==2.1", "bystander==2.1")
    assert moves(repair(web, f"--yes {PROVE}")[1]).keys() == {"pyyaml", *helpers}
    assert len(Path("runs").read_text()) == 4  # as it is, with pyyaml, with the whole plan, and at the end


def test_a_release_with_which_it_passed_is_kept_though_the_rounds_run_out(failing, monkeypatch):
    monkeypatch.setattr(planning, "MOST_ROUNDS", 1)
    helpers = [f"helper{number}" for number in range(6)]
    for name in helpers:
        module(failing, name, "1.0")
    for version in ("1.0", "1.1"):
        failing.remove("web", version)
    module(failing, "web", "1.2", *helpers, code=fetch("text"), date="2021-06-15")
    module(failing, "client", "1.1", "web", code=CLIENT.replace("wrong kind", "still wrong"), date="2021-08-01")
    assert moves(repair(failing, f"--yes {PROVE}")[1]).keys() == {"web", *helpers}


@pytest.mark.parametrize(
    "command", ["python ~nobody9/use.py", 'printf "a\\000b.py"; false'], ids=["no-such-user", "nul"]
)
def test_a_command_with_an_impossible_path_is_reported_as_failing(failing, command):
    code, result = repair(failing, f"--prove-with '{command}'")
    assert (code, result["faults"][0]["id"]) == (1, "command")
