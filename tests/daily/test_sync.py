"""sync and run."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from daily.example import START, has, run
from support.world import HOST_PYTHON, contents

from envsolve.accelerators.machine import Machine
from envsolve.environment import check
from envsolve.project import targets as choosing
from envsolve.workflows import install

GROUPS = '[dependency-groups]\ndev = ["pytest", "lib"]\n'


def test_sync_locks_installs_and_then_removes_whatever_the_lock_lacks(world):
    Path("envsolve.toml").write_text(START)
    assert world.lock("sync").json["changed"] and has("lib") and Path(".envsolve/.gitignore").read_text() == "*\n"
    assert not world.lock("sync").json["changed"]
    stray = next(url for url in world.files if "stray" in url)
    subprocess.run([".envsolve/env/bin/python", "-m", "pip", "install", "-q", world.url + stray], check=True)
    assert world.lock("sync").json["removed"] == ["stray"] and not has("stray")
    Path("envsolve.toml").write_text(START.replace("app", "tqdm"))
    before = contents()
    assert world.lock("sync --locked").json["status"] == "stale" and contents() == before
    assert world.run("sync").code == 0 and has("tqdm") and not has("lib")


def test_a_package_that_does_not_import_fails_the_sync(world):
    world.wheel("broken", "1.0", files={"broken/__init__.py": "raise ValueError('no')"})
    Path("envsolve.toml").write_text(START.replace("app", "broken"))
    for _ in range(2):
        result = world.run("sync")
        assert result.code == 1 and "ValueError: no" in result.out


def test_a_missing_module_is_laid_to_what_could_not_be_locked(world):
    world.wheel("needy", "1.0", files={"needy/__init__.py": "import helper"})
    Path("requirements.txt").write_text("needy\nhelper @ git+https://example.com/lab/helper\n")
    Path("envsolve.toml").write_text(START + 'files = ["requirements.txt"]\n')
    result = world.run("sync --sources pypi,conda-forge")
    failure = " ".join(result.out.split()).partition("No module named 'helper'")[2]
    assert result.code == 1 and "pip install --no-deps" in failure and "--prove" not in failure


def test_groups_are_locked_with_the_rest_and_installed_on_request(world):
    Path("envsolve.toml").write_text(START + GROUPS)
    assert world.run("sync").code == 0 and has("lib") and not has("pytest")
    assert (
        b"pytest" not in contents()["requirements.txt"] and b"'dev' in dependency_groups" in contents()["pylock.toml"]
    )
    assert world.run("sync --group dev").code == 0 and has("pytest")
    assert run(world, "true").returncode == 0 and has("pytest")
    assert world.run("sync").code == 0 and not has("pytest")
    assert "it has dev" in world.run("sync --group docs").err


def test_an_environment_of_another_python_or_place_is_made_anew(world):
    Path("envsolve.toml").write_text(START)
    world.run("sync")
    state = Path(".envsolve/env/.envsolve-install.json")
    state.write_text(state.read_text().replace(f"Python {HOST_PYTHON}", "Python 3.8"))
    Path(".envsolve/env/leftover").touch()
    assert world.run("sync").code == 0 and has("lib") and Path(".envsolve/env/leftover").exists()


@pytest.mark.parametrize(("gpus", "chosen"), [((), "laptop"), (("sm_80",), "a100"), (("sm_89",), "")])
def test_the_target_that_fits_this_machine_is_picked(world, monkeypatch, gpus, chosen):
    targets = '[targets.laptop]\nspecs = ["cuda=none"]\n[targets.a100]\ngpu = "A100"\n[targets.h100]\ngpu = "H100"\n'
    Path("envsolve.toml").write_text(START + targets)
    for module in (choosing, check, install):
        found = Machine(gpus=gpus, driver="580.65" if gpus else None, glibc="2.36", platform="linux-64", problem="")
        monkeypatch.setattr(module, "detect", lambda found=found: found)
    result = world.lock("sync").json
    assert result["target"] == chosen if chosen else "a100, h100 all fit" in result["error"]


def test_run_passes_on_output_status_and_signals_and_then_needs_no_network(world):
    Path("envsolve.toml").write_text(START)
    Path("below").mkdir()
    code = "import app, os, sys; print(os.path.basename(os.getcwd()), os.environ['SLURM_X'], sys.argv[1]); sys.exit(7)"
    words = ["env", "SLURM_X=1", "python", "-c", code, "--json"]
    running = [subprocess.Popen([*world.command("run"), *words], cwd="below", stdout=subprocess.PIPE) for _ in range(3)]
    assert [(p.communicate()[0], p.returncode) for p in running] == [(b"below 1 --json\n", 7)] * 3
    world.server.stop()
    assert run(world, "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert run(world, "no-such-program").returncode == 127
    Path("envsolve.toml").write_text(START + "# only a comment\n")
    assert run(world, "true").returncode == 0


def test_run_sees_a_change_and_otherwise_loads_no_solver(world):
    Path("envsolve.toml").write_text(START)
    run(world, "true")
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", *world.command("run")[1:], "true"], capture_output=True
    )
    assert b"envsolve.database" not in loaded.stderr and b"packaging" not in loaded.stderr
    Path("envsolve.toml").write_text(START.replace('"app"', '"app", "tqdm"'))
    assert run(world, "python", "-c", "import tqdm").returncode == 0
