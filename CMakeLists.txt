cmake_minimum_required(VERSION 3.25)

set(version_file ${CMAKE_CURRENT_SOURCE_DIR}/client/python/recmeter/__init__.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_file})
file(STRINGS ${version_file} version_line REGEX "^__version__ = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(recmeter VERSION ${version} LANGUAGES C CXX)

option(RECMETER_CUDA "Build the GPU engine if nvcc is present" ON)
option(RECMETER_TESTS "Build the tests and benchmarks" ON)
option(RECMETER_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Newer Protobuf releases ship a package file that knows their Abseil dependencies; older ones do not.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_subdirectory(proto)
add_subdirectory(metrics)
add_subdirectory(gpu)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples/demo)
if(RECMETER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Whatever makes a header, for tools that read the sources without building them.
add_custom_target(recmeter_generated DEPENDS recmeter_proto recmeter_standard_proto)
if(RECMETER_HAS_CUDA)
  add_dependencies(recmeter_generated recmeter_gather_ptx)
endif()

include(cmake/Install.cmake)
