# Compilers and their flags. Sets RECMETER_HAS_CUDA.

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(RECMETER_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
add_compile_definitions(RECMETER_VERSION="${PROJECT_VERSION}")

set(RECMETER_HAS_CUDA OFF)
if(NOT RECMETER_CUDA)
  message(STATUS "recmeter: RECMETER_CUDA is off, so this build has the CPU engine only")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake)
recmeter_find_nvcc()
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Machine code for each family that CUDA 13 supports, and PTX for later ones.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90-real 100-real 120)
elseif(CMAKE_CUDA_ARCHITECTURES STREQUAL "present")
  recmeter_present_architectures(CMAKE_CUDA_ARCHITECTURES)
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # Debian 12's CMake does not know that nvcc has it.
endif()
# Debian 12's CMake fails on a toolkit without nvToolsExt, such as CUDA 13, unless the project asks for less than 3.25.
set(minimum_version ${CMAKE_MINIMUM_REQUIRED_VERSION})
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_MINIMUM_REQUIRED_VERSION ${minimum_version})
set(RECMETER_HAS_CUDA ON)
message(STATUS "recmeter: building the GPU engine for architectures ${CMAKE_CUDA_ARCHITECTURES}")
