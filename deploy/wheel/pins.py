"""What the build takes from conda-forge. {platform} is linux-64 or linux-aarch64."""

from typing import NamedTuple


class Pins(NamedTuple):
    name: str
    contents: str  # For messages.
    tools: tuple[str, ...]
    shipped: tuple[str, ...]  # The wheel holds code of each of these, and so its licence.
    files: tuple[str, ...] = ()  # Packages that are unpacked without what they depend on.


TOOLCHAIN = Pins(
    name="toolchain",
    contents="GCC 14, CMake and the libraries (200 MB)",
    tools=(
        "cmake 4.4.3",
        "gxx_impl_{platform} 14.4.0",
        "ninja 1.13.2",
        "patchelf 0.19.2",
        "pkgconf 2.5.1",
        "sysroot_{platform} 2.28",
        "zlib 1.3.2",
    ),
    shipped=(
        "bzip2 1.0.8",
        "c-ares 1.34.8",
        "cli11 2.3.2",  # Later releases lay out --help differently.
        "cpp-httplib 0.43.2",
        "fast_float 8.1.0",
        "fmt 12.1.0",
        "libabseil 20260526.0",
        "libarchive 3.8.7 lgpl_*",  # The other build links LZO, which is under the GPL.
        "libgrpc 1.83.1",
        "libiconv 1.18",
        "liblzma 5.8.3",
        "libprotobuf 7.35.1",
        "libre2-11 2025.11.05",
        "libsqlite 3.54.1",
        "libstdcxx 16.2.0",
        "libxml2-16 2.15.4",
        "lz4-c 1.10.0",
        "nlohmann_json 3.12.0",
        "openssl 3.6.5",
        "prometheus-cpp 1.3.0",
        "spdlog 1.17.0",
        "xxhash 0.8.3",
        "zstd 1.5.7",
    ),
    files=("r-dygraphs 1.1.1.6 r44hc72bb7e_1007",),  # For the JavaScript in it, which needs no R.
)

# What a later release compiles may need a later driver.
CUDA = Pins(
    name="cuda",
    contents="nvcc 13.0 (100 MB, under NVIDIA's licence)",
    tools=("cuda-nvcc-impl 13.0.88",),
    shipped=("cuda-cccl_{platform} 13.0.85", "cuda-cudart-static_{platform} 13.0.96", "cuda-nvtx-dev 13.0.85"),
)

# Chooses the builds of SQLite and libxml2 that do without ICU, which would add 13 MB to the wheel.
CONSTRAINTS = ("icu <0a0",)
