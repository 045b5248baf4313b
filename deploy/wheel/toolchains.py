"""Chooses the compilers, and tells CMake of them."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import conda_forge
import pins
from terminal import say

_OLDEST_GPU = 7.5  # That CUDA 13 compiles for.

# Through these, the system's headers and libraries, or those of an active conda environment, would get into the build.
# LD_LIBRARY_PATH stays, since Python and nvidia-smi may need it. The tools' RPATH and -rpath-link come before it.
_FOREIGN_VARIABLES = re.compile(
    r"(C|CPP|CXX|CUDA|LD)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH|LD_RUN_PATH|NVCC_\w+|PKG_CONFIG\w*"
    r"|CMAKE_(ARGS|PREFIX_PATH|TOOLCHAIN_FILE)"
)


class Cuda(NamedTuple):
    definitions: dict[str, str]
    prefix: Path | None = None  # If nvcc is conda-forge's.


def enter_conda(prefix: Path) -> dict[str, str]:
    """Sets this process's environment for the toolchain at `prefix`, and returns the definitions that go with it."""
    for name in list(filter(_FOREIGN_VARIABLES.fullmatch, os.environ)):
        del os.environ[name]
    os.environ["PATH"] = f"{prefix}/bin:{os.environ.get('PATH', os.defpath)}"
    os.environ["CMAKE_EXECUTABLE"] = f"{prefix}/bin/cmake"
    os.environ["CMAKE_GENERATOR"] = "Ninja"
    target = f"{os.uname().machine}-conda-linux-gnu"
    search = f'"-L{prefix}/lib" "-Wl,-rpath-link,{prefix}/lib"'
    return {
        "CMAKE_C_COMPILER": f"{prefix}/bin/{target}-gcc",
        "CMAKE_CXX_COMPILER": f"{prefix}/bin/{target}-g++",
        "CMAKE_CUDA_HOST_COMPILER": f"{prefix}/bin/{target}-g++",
        # Debian 12's Abseil lacks the replacements of what the newer one deprecates.
        "CMAKE_CXX_FLAGS": f'-isystem "{prefix}/include" -Wno-deprecated-declarations',
        "CMAKE_CUDA_FLAGS": "-Wno-deprecated-declarations",
        **{f"CMAKE_{kind}_LINKER_FLAGS": f"{search} -Wl,--as-needed" for kind in ("EXE", "SHARED", "MODULE")},
        "CMAKE_PREFIX_PATH": f"{prefix};{prefix}/{target}/sysroot/usr",
        "CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF",
        "CMAKE_FIND_USE_PACKAGE_REGISTRY": "OFF",
        "Iconv_IS_BUILT_IN": "OFF",  # libiconv's header hides the C library's.
        "PKG_CONFIG_EXECUTABLE": f"{prefix}/bin/pkgconf",
    }


def choose_cuda(cmake: str, *, portable: bool) -> Cuda:
    """The system's nvcc if it serves, or else conda-forge's if there is a GPU to build for."""
    script = Path(__file__).with_name("find_cuda.cmake")
    found = subprocess.run([cmake, "-P", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    nvcc = None if portable else re.search("^-- nvcc=(.*)", found, re.MULTILINE)
    gpus = [] if portable else [float(each) for each in re.findall("^-- gpu=(.*)", found, re.MULTILINE)]
    targeted = bool(os.environ.get("CUDAARCHS")) or any(gpu >= _OLDEST_GPU for gpu in gpus)
    definitions = {"RECMETER_CUDA": "ON", **({"CMAKE_CUDA_ARCHITECTURES": "present"} if targeted else {})}
    if gpus and not targeted:
        say(f"the GPU engine needs compute capability {_OLDEST_GPU}, and this machine's GPUs have {max(gpus)}")
        return Cuda({"RECMETER_CUDA": "OFF"})
    if nvcc:
        return Cuda({**definitions, "CMAKE_CUDA_COMPILER": nvcc[1]})
    if not targeted and not portable:
        say("found neither an NVIDIA GPU nor nvcc 13. For another machine's GPU set CUDAARCHS, to 80 for an A100")
        return Cuda({"RECMETER_CUDA": "OFF"})
    prefix = conda_forge.environment(pins.CUDA)
    return Cuda({**definitions, "CMAKE_CUDA_COMPILER": f"{prefix}/bin/nvcc"}, prefix)
