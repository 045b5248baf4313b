# Precompiled headers, which halve the time of a file that includes gRPC or GoogleTest. Each takes as long as three such
# files, so targets share them. A file must still include what it uses: clang-tidy and clang do without them.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_DISABLE_PRECOMPILE_HEADERS)
  return()
endif()

# recmeter_precompile(NAME HEADERS <header>... LIBRARIES target... [OPTIONS flag...] USERS target...)
# The users must all have the optimisation level of the build, or the one in OPTIONS.
function(recmeter_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;OPTIONS;USERS")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} absl::statusor absl::str_format)
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS} <absl/status/statusor.h> <absl/strings/str_format.h>)
  foreach(user IN LISTS arg_USERS)
    target_precompile_headers(${user} REUSE_FROM ${name})
  endforeach()
  # GCC refuses a header that was precompiled with another choice of -pthread.
  foreach(target ${name} ${arg_USERS})
    target_compile_options(${target} PRIVATE -pthread)
  endforeach()

  if(CCACHE)
    # Without these ccache leaves precompiled headers alone. GCC never writes the same one twice, so its users are found
    # only if it was cached itself, although protoc has written its sources a moment before.
    set(launcher env CCACHE_SLOPPINESS=pch_defines,time_macros)
    set_property(TARGET ${arg_USERS} PROPERTY CXX_COMPILER_LAUNCHER ${launcher} ${CCACHE})
    set_property(TARGET ${name}
                 PROPERTY CXX_COMPILER_LAUNCHER ${launcher},include_file_ctime,include_file_mtime ${CCACHE})
  endif()
endfunction()

set(grpc HEADERS <recmeter/v1/service.grpc.pb.h> LIBRARIES recmeter_proto)
recmeter_precompile(grpc_headers ${grpc} USERS recmeter_rpc recmeter_client)
recmeter_precompile(grpc_headers_o1 ${grpc} OPTIONS -O1 USERS recmeter-sender recmeter_cli recmeter)

if(RECMETER_TESTS)
  find_package(GTest CONFIG REQUIRED)
  get_property(tests GLOBAL PROPERTY RECMETER_TEST_PROGRAMS)
  recmeter_precompile(test_headers HEADERS <gmock/gmock.h> LIBRARIES GTest::gmock OPTIONS -O1 USERS ${tests})
endif()
