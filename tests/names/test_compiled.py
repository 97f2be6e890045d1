"""Binaries that were compiled for numpy 1, and declare no ceiling."""

import pytest

BASE = "torch=none cuda=none python=3.11 --no-dating"
OLD, NEW = "numpy.core _ARRAY_API is NULL pointer", "numpy._core numpy.core _ARRAY_API is NULL pointer"


@pytest.fixture
def world(world):
    world.wheel("numpy", "1.26.4", date="2024-02-01")
    world.wheel("numpy", "2.1.0", date="2024-08-01")
    world.wheel("modern", "1.0", "numpy>=2", date="2025-01-01")
    return world


def plots(world, binary):
    files = {"plots/__init__.py": "", "plots/_a.so": "no use of it", "plots/_path.so": binary}
    world.wheels("plots", "1.0", "numpy>=1.19", files=files, date="2024-05-01")


@pytest.mark.parametrize(("binary", "numpy"), [(OLD, "1.26.4"), (NEW, "2.1.0"), ("pybind11 _ARRAY_API", "2.1.0")])
def test_numpy_goes_back_only_for_a_binary_that_was_compiled_for_numpy_1(world, binary, numpy):
    plots(world, binary)
    result = world.lock(f"{BASE} plots")
    assert result.versions["numpy"] == numpy and "will fail" not in result.said


@pytest.mark.parametrize("spec", ["numpy==2.1.0", "modern"])
def test_where_numpy_cannot_go_back_the_lock_says_what_will_fail(world, spec):
    plots(world, OLD)
    result = world.lock(f"{BASE} plots {spec}")
    assert result.versions["numpy"] == "2.1.0"
    assert "This will fail: plots/_path.so was compiled for a numpy before 2" in result.said
