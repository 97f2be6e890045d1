"""What the index has of a package that pip did not find, or had to build."""

from pathlib import Path

import pytest


@pytest.fixture
def world(world):
    world.wheels("tokenizers", "0.10", pythons=("3.8", "3.9"))
    world.sdist("tokenizers", "0.10")
    world.wheels("tokenizers", "0.20", pythons=("3.11",))
    world.sdist("tokenizers", "0.21")
    return world


def cause(world, log, options=""):
    Path("log").write_text(log)
    return world.lock(f"explain log {options}").json["causes"][0]


def not_found(world, spec, options=""):
    return cause(world, f"ERROR: No matching distribution found for {spec}", options)


def built(world, name, version):
    log = f"Collecting {name}\n  Using cached {name}-{version}.tar.gz\nerror: subprocess-exited-with-error"
    return cause(world, log)


def test_a_release_that_exists_is_given_with_its_pythons_and_platforms(world):
    found = not_found(world, "tokenizers<0.15")
    assert found["summary"].endswith("tokenizers 0.10 has wheels for Python 3.8, 3.9 on Linux (x86_64).")
    assert found["command"] == "envsolve torch 'tokenizers<0.15'"


def test_a_release_that_does_not_exist_is_not_laid_to_the_python(world):
    found = not_found(world, "tokenizers==1.0")
    assert "no tokenizers==1.0 for any Python or platform" in found["summary"] and "0.10 to 0.21" in found["summary"]
    assert found["command"] == "envsolve torch tokenizers"


@pytest.mark.parametrize(
    ("name", "advice", "command"),
    [
        ("PIL", "You may mean pillow.", "envsolve torch pillow"),
        ("tokenisers", "You may mean tokenizers.", "envsolve torch tokenizers"),
        ("pyannote", "You may mean pyannote-audio.", "envsolve torch pyannote-audio"),
        ("pickle", "pickle comes with Python", ""),
        ("detectron2", "facebookresearch/detectron2", ""),
        ("tokenizers-0.10", "write tokenizers==0.10", ""),
        ("labkit", "Check its name", ""),
    ],
)
def test_a_name_that_no_index_has(world, name, advice, command):
    found = not_found(world, name)
    assert found["summary"].startswith("Your indexes have no project called")
    assert advice in found["fix"] and found["command"] == command


def test_an_index_that_was_not_read_is_not_said_to_lack_the_project(world):
    assert not_found(world, "tokenizers", "--offline")["summary"].startswith("The index has no tokenizers for this")


def test_a_failed_build_is_given_with_the_wheels_of_that_very_release(world):
    found = built(world, "tokenizers", "0.10")
    assert "tokenizers 0.10 has wheels for Python 3.8, 3.9" in found["summary"]
    assert found["command"] == "envsolve torch tokenizers==0.10"


def test_another_python_is_not_advised_for_a_release_with_no_wheel(world):
    found = built(world, "tokenizers", "0.21")
    assert "has no wheel at all" in found["summary"] and "Take a Python" not in found["fix"]


def test_the_name_of_a_local_project_is_not_looked_up(world):
    found = cause(world, "Created labkit-1.0.tar.gz\nERROR: Failed building wheel for labkit")
    assert found["id"] == "no-binary" and not world.asked("/pypi/simple/labkit")
