"""An sdist that compiles nothing needs no permission, whatever wheels its release has."""

import pytest
from support import archives


def test_a_wheel_for_python_2_alone_does_not_make_its_sdist_a_build(world):
    world.wheel("relic", "0.2", tag="py2-none-any")
    world.sdist("relic", "0.2")
    assert world.lock("torch=none cuda=none python=3.11 relic==0.2").versions["relic"] == "0.2"


@pytest.mark.parametrize("day", ["", "--as-of 2023-11-01"])
def test_a_release_of_a_pins_time_is_taken_though_only_later_ones_have_wheels(world, day):
    world.wheel("models", "4.30", date="2023-06-01")
    world.wheel("models", "4.41", date="2024-05-01")
    world.sdist("sentences", "2.1", "models", date="2021-10-01")
    world.sdist("sentences", "2.2", "models", date="2022-06-01")
    world.wheel("sentences", "2.3", "models>=4.32", date="2024-01-01")
    assert world.lock(f"torch=none cuda=none python=3.11 models==4.30 sentences {day}").versions["sentences"] == "2.2"


def test_an_sdist_with_no_top_folder_is_read_like_any_other(world):
    world.wheel("lib", "1.0")
    files = {"PKG-INFO": archives.metadata("flat", "1.0", ["lib"]), "pyproject.toml": ""}
    world.publish("flat", "flat-1.0.tar.gz", archives.tarred(files, "w:gz"))
    assert world.lock("torch=none cuda=none python=3.11 flat").versions["lib"] == "1.0"


@pytest.mark.parametrize(("need", "expected"), [("arrays", "1.0"), ("arrays>=2", "0.2")])
def test_an_sdist_is_tried_between_an_old_wheel_and_those_that_do_not_fit(world, need, expected):
    world.wheel("arrays", "1.0", date="2021-01-01")
    world.wheel("arrays", "2.0", date="2021-02-01")
    world.wheel("clips", "0.2", "arrays", date="2022-01-01")
    world.sdist("clips", "1.0", need, date="2023-06-01")
    world.wheel("clips", "2.0", "arrays>=2", date="2024-08-01")
    assert world.lock("torch=none cuda=none python=3.11 clips arrays<2").versions["clips"] == expected
