"""The build backend: scikit-build-core, with conda-forge's compilers and libraries where the system's do not serve.

It takes the config settings of scikit-build-core, and two more:

  portable=true     use conda-forge's alone, and build for every supported GPU
  prebuilt=FOLDER   compile nothing, and take the programs from a CMake build folder
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from scikit_build_core import build as scikit_build
from scikit_build_core.errors import ScikitBuildError

import conda_forge
import manylinux
import pins
import toolchains
from terminal import say

Settings = dict[str, str]
Hook = Callable[[str, Settings], str]  # Makes a wheel in a folder, and returns its name.

_WITHOUT_CMAKE = {"wheel.cmake": "false", "wheel.platlib": "true"}
_COMPILER_BYTES = 3 << 29

build_sdist = scikit_build.build_sdist


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    """Lets pip resolve the dependencies before anything is compiled."""
    return str(scikit_build.prepare_metadata_for_build_wheel(metadata_directory, _WITHOUT_CMAKE))


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    return _build(scikit_build.build_wheel, wheel_directory, dict(config_settings or {}))


def build_editable(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    return _build(scikit_build.build_editable, wheel_directory, dict(config_settings or {}))


def _build(hook: Hook, output: str, settings: Settings) -> str:
    if prebuilt := settings.pop("prebuilt", None):
        return _pack(hook, output, settings, prebuilt)
    portable = settings.pop("portable", "false") == "true"
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    jobs = max(1, min(len(os.sched_getaffinity(0)), memory_bytes // _COMPILER_BYTES))
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(jobs))

    cuda = None if _wants_cuda(settings) else toolchains.Cuda({})
    if not portable and shutil.which("cmake") and shutil.which(os.environ.get("CXX", "c++")):
        try:
            cuda = cuda or toolchains.choose_cuda("cmake", portable=False)
            say("compiling with this system's compiler and libraries, which takes a few minutes")
            return _compile(hook, output, settings, cuda.definitions)
        except conda_forge.Unavailable:
            raise  # The other toolchain would need nvcc too.
        except (SystemExit, ScikitBuildError, subprocess.CalledProcessError):
            say("this system's compiler and libraries cannot build it; `pip install -v` shows why")

    prefix = conda_forge.environment(pins.TOOLCHAIN)
    definitions = toolchains.enter_conda(prefix)
    cuda = cuda or toolchains.choose_cuda("cmake", portable=portable)
    say("compiling with conda-forge's compiler and libraries, which takes a few minutes")
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, _compile(hook, folder, settings, definitions | cuda.definitions))
        say("adding the libraries to the wheel, which will not need the cache")
        licences = [conda_forge.licences(each) for each in (prefix, cuda.prefix) if each]
        return manylinux.bundle(wheel, prefix, licences, Path(output))


def _wants_cuda(settings: Settings) -> bool:
    return settings.get("cmake.define.RECMETER_CUDA", "ON").upper() not in ("OFF", "FALSE", "NO", "0")


def _compile(hook: Hook, output: str, settings: Settings, definitions: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # A kept build folder keeps its objects, but not the choices of another toolchain.
        defaults = {"build-dir": folder, "cmake.fresh": "true"}
        settings = defaults | {f"cmake.define.{name}": value for name, value in definitions.items()} | settings
        name = hook(output, settings)
        say(f"built {Path(settings['build-dir'], 'engines.txt').read_text()}")
    return name


def _pack(hook: Hook, output: str, settings: Settings, build_folder: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["cmake", "--install", build_folder, "--component=wheel", "--strip", "--prefix", folder], check=True
        )
        return hook(output, {**_WITHOUT_CMAKE, f"wheel.force-include.{folder}/recmeter": "recmeter", **settings})
