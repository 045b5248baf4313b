find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# recmeter_test(NAME SOURCES file... LIBRARIES target...): a GoogleTest program. It may include "tests/...".
function(recmeter_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  recmeter_expose_folder(${name} tests)
  recmeter_join_sources(${name})
  target_compile_options(${name} PRIVATE -O1)  # Compiles much faster, and the time is spent in the libraries.
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                       PROPERTIES TIMEOUT 240)
endfunction()

add_subdirectory(metrics)
add_subdirectory(engine)
add_subdirectory(gpu)
add_subdirectory(server)
add_subdirectory(history)
add_subdirectory(explain)
add_subdirectory(client)
add_subdirectory(bench)
