"""Frameworks other than torch, and stacks with none."""

import shlex
from pathlib import Path

import pytest
from support.world import native

PYTHONS = ("3.11", "3.12", "3.13", "3.14")


@pytest.fixture
def world(world):
    world.wheels("torch", "2.8.0", pythons=PYTHONS)
    world.wheels("torch", "2.11.0", pythons=PYTHONS)
    world.wheel("jax", "0.8.0", *(f"jax-cuda{major}-plugin; extra == 'cuda{major}'" for major in (12, 13)))
    for major in (12, 13):
        world.wheel(f"jax-cuda{major}-plugin", "0.8.0")
        world.wheel(f"cudf-cu{major}", "25.10.0")
    world.wheel("tqdm", "4.66")
    return world


@pytest.mark.parametrize(
    ("machine", "major"),
    [("--gpu A100 --driver 550.144.03", 12), ("--gpu A100 --driver 580.65", 13), ("--gpu V100 --driver 580.65", 12)],
)
def test_a_plain_name_gives_the_build_that_the_machine_allows(world, machine, major):
    result = world.lock(f"jax cudf torch=none {machine}")
    assert {f"jax-cuda{major}-plugin", f"cudf-cu{major}"} <= result.versions.keys()
    assert "torch" not in result.versions


def test_a_files_plain_name_gives_the_gpu_build(world):
    Path("requirements.txt").write_text("jax==0.8.0\n")
    assert "jax-cuda12-plugin" in world.lock("-f requirements.txt torch=none --gpu V100").versions
    assert "jax-cuda12-plugin" not in world.lock("pypi::jax torch=none --gpu V100 -o typed").versions


def test_an_alternative_that_spells_out_a_file_keeps_its_gpu_build(world):
    Path("requirements.txt").write_text("jax==0.8.0\ntqdm==0.1\n")
    refusal = world.run("init torch=none --gpu V100 --json")
    args = refusal.json["alternatives"][0]["args"]
    assert "jax-cuda12-plugin" in world.lock(f"{shlex.join(args)} -o offered").versions


def test_a_files_gpu_build_outlasts_a_refresh(world):
    Path("requirements.txt").write_text("jax\n")
    world.lock("-f requirements.txt torch=none --gpu V100")
    assert world.run("--check").code == world.run("refresh").code == 0
    assert "jax_cuda12_plugin" in Path("envsolve-lock/conda-lock.yml").read_text()


def test_a_files_plain_name_beside_torch_stays_as_it_is_with_a_note(world):
    Path("requirements.txt").write_text("torch\njax\n")
    result = world.lock("-f requirements.txt --gpu A100")
    assert not [name for name in result.versions if name.startswith("jax-cuda")]
    assert "jax is locked without its CUDA libraries" in result.said


def test_a_files_pins_are_kept_at_the_price_of_the_gpu_build(world):
    world.wheel("jax", "0.8.1", *(f"tqdm>=5; extra == 'cuda{major}'" for major in (12, 13)))
    world.wheel("tqdm", "5.0")
    Path("requirements.txt").write_text("jax==0.8.1\ntqdm==4.66\n")
    result = world.lock("-f requirements.txt torch=none --gpu A100")
    assert result.code == 0 and "jax is locked for the CPU alone" in result.said


def test_without_a_gpu_target_a_plain_name_is_the_cpu_build(world):
    assert not [name for name in world.lock("jax torch=none cuda=none").versions if "cuda" in name]


def test_an_implied_torch_follows_the_framework_that_was_asked_for(world):
    result = world.lock("jax[cuda12] --gpu A100 --driver 580.65")
    assert result.versions["torch"] == "2.8.0" and "torch=none leaves it out" in result.said


def test_a_build_beyond_the_driver_is_refused_with_the_one_that_fits(world):
    result = world.lock("jax[cuda13] --gpu A100 --driver 535.161")
    assert result.code == 1 and "580" in result.said and "jax[cuda12] would fit" in result.said
    assert not [offer for offer in result.json["alternatives"] if "cuda=none" in offer["args"]]


def test_a_gpu_below_a_frameworks_floor_is_refused(world):
    result = world.lock("cudf-cu12 torch=none --gpu sm_50")
    assert result.code == 1 and "sm_70" in result.said


def test_torch_none_is_refused_where_a_package_needs_torch(world):
    world.wheel("net", "1.0", "torch")
    result = world.lock("net torch=none")
    assert result.code == 1 and "needed by net" in result.said and result.json["alternatives"]


def test_format_2_is_written_only_where_format_1_cannot_hold_the_lock(world):
    for request, folder, number in (("torch=2.8 tqdm", "one", 1), ("torch=none tqdm", "two", 2)):
        assert world.run(f"{request} -o {folder}").code == 0
        assert f"(format {number}" in Path(folder, "conda-lock.yml").read_text()
        assert world.run(f"-o {folder} --check").code == 0


@pytest.fixture
def amd(world, monkeypatch):
    monkeypatch.delenv("ENVSOLVE_SOURCES")
    tag = native("3.12", "manylinux_2_28_x86_64")
    for rocm in ("6.3", "6.4"):
        page = f"/pytorch/rocm{rocm}"
        world.hosted(f"{page}/torch/", "torch", f"2.8.0+rocm{rocm}", "pytorch-triton-rocm==3.4.0", tag=tag)
        world.hosted(f"{page}/torchvision/", "torchvision", f"0.23.0+rocm{rocm}", "torch==2.8.0", tag=tag)
        world.hosted(f"{page}/pytorch-triton-rocm/", "pytorch-triton-rocm", "3.4.0", tag=tag)
    return world


def test_an_amd_gpu_gets_the_rocm_builds_and_is_told_that_none_has_been_run(amd):
    result = amd.lock("torch=2.8 torchvision --gpu MI300X")
    assert (result.versions["torch"], result.versions["torchvision"]) == ("2.8.0+rocm6.4", "0.23.0+rocm6.4")
    assert result.package("pytorch-triton-rocm")["source"] == "pytorch"
    assert "No ROCm lock has been installed or run" in result.said
    assert "pytorch-triton-rocm needs a C compiler" in result.said
    assert amd.run("--check").code == 0


def test_rocm_names_the_build(amd):
    assert amd.lock("torch=2.8 rocm=6.3").versions["torch"] == "2.8.0+rocm6.3"


def test_a_gfx_target_that_the_build_lacks_is_refused(amd):
    result = amd.lock("torch==2.8.0 rocm=6.4 --gpu gfx950")
    assert result.code == 1 and "gfx950" in result.said


def test_without_pytorchs_index_the_refusal_says_that_it_is_needed(amd):
    result = amd.lock("torch=2.8 --gpu MI300X --sources pypi,conda-forge")
    assert result.code == 1 and "pytorch" in result.said
