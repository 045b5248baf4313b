"""What the build makes of the machine's CUDA toolkit and GPUs, which scripts stand in for."""

import json
import os
import runpy
import sys
from types import SimpleNamespace

import pytest
from shipped import need, run

from support.daemon import ROOT

KNOWN = "".join(f"compute_{number}\n" for number in (75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Installs an nvcc of a release, and an nvidia-smi that prints `gpus`."""
    need("cmake")
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.delenv("CUDAARCHS", raising=False)

    def install(release="13.0", gpus=""):
        version = f"Cuda compilation tools, release {release}, V{release}.88"
        scripts = {
            "nvcc": f"if [ $1 = --version ]; then echo '{version}'; else printf '{KNOWN}'; fi",
            "nvidia-smi": f"printf '{gpus}'",
        }
        for name, script in scripts.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)

    return install


def architectures(tmp_path):
    (tmp_path / "ask.cmake").write_text(
        f"cmake_minimum_required(VERSION 3.25)\ninclude({ROOT}/cmake/CudaToolkit.cmake)\nrecmeter_find_nvcc()\n"
        'recmeter_present_architectures(chosen)\nmessage(STATUS "${chosen}")\n'
    )
    return run("cmake", "-P", "ask.cmake").stdout.split()[-1]


@pytest.mark.parametrize(
    ("gpus", "chosen"),
    [
        ("8.0\n8.0\n", "80"),
        ("8.6\n12.0\n", "86;120"),
        ("7.0\n7.5\n", "75"),
        ("13.0\n", "121"),
        ("[N/A]\n8.9\n", "89"),
        ("Failed to initialize NVML\nNVML library version: 580.6\n", "90"),
        ("", "90"),
    ],
)
def test_dev_preset_builds_for_the_gpus_that_are_present(machine, tmp_path, gpus, chosen):
    presets = {each["name"]: each for each in json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]}
    assert presets["dev"]["cacheVariables"]["CMAKE_CUDA_ARCHITECTURES"] == "present"
    machine(gpus=gpus)
    assert architectures(tmp_path) == chosen


def test_environment_names_the_gpus_of_another_machine(machine, tmp_path, monkeypatch):
    machine(gpus="9.0\n")
    monkeypatch.setenv("CUDAARCHS", "80;86")
    assert architectures(tmp_path) == "80;86"


def test_older_toolkit_gives_the_cpu_engine_and_is_not_remembered(machine, tmp_path):
    machine("12.4", "8.0\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(ask NONE)\nset(RECMETER_CUDA ON)\n"
        f'include({ROOT}/cmake/Toolchain.cmake)\nmessage(STATUS "CUDA is ${{RECMETER_HAS_CUDA}}")\n'
    )
    result = run("cmake", "-G", "Ninja", "-B", "build")
    assert "CUDA is OFF" in result.stdout
    assert "is CUDA 12.4, so this build has the CPU engine only" in " ".join(result.stderr.split())
    assert "nvcc" not in (tmp_path / "build" / "CMakeCache.txt").read_text()


@pytest.mark.parametrize(
    ("release", "gpus", "portable", "nvcc", "built_for"),
    [
        ("13.0", "8.0\n", False, "bin/nvcc", "present"),
        ("13.0", "", False, "bin/nvcc", None),
        ("12.4", "8.0\n", False, "cuda/bin/nvcc", "present"),
        ("12.4", "", False, None, None),
        ("13.0", "7.0\n", False, None, None),
        ("13.0", "8.0\n", True, "cuda/bin/nvcc", None),
    ],
)
def test_a_wheel_downloads_nvcc_only_if_it_must(
    machine, tmp_path, monkeypatch, release, gpus, portable, nvcc, built_for
):
    """Without `built_for`, the GPU engine is for every architecture."""
    machine(release, gpus)
    monkeypatch.syspath_prepend(ROOT / "deploy/wheel")
    monkeypatch.setitem(sys.modules, "conda_forge", SimpleNamespace(environment=lambda pins: tmp_path / pins.name))
    choose_cuda = runpy.run_path(ROOT / "deploy/wheel/toolchains.py")["choose_cuda"]
    definitions = choose_cuda("cmake", portable=portable).definitions
    assert definitions["RECMETER_CUDA"] == ("ON" if nvcc else "OFF")
    assert definitions.get("CMAKE_CUDA_COMPILER") == (nvcc and str(tmp_path / nvcc))
    assert definitions.get("CMAKE_CUDA_ARCHITECTURES") == built_for
