recmeter_test(client_test
  SOURCES fake_service_test.cc flaky_proxy.cc packing_test.cc real_daemon_test.cc report_test.cc resume_test.cc
          private_daemon_test.cc ring_test.cc spread_test.cc row_reader_test.cc
  LIBRARIES recmeter_cli absl::synchronization)
target_compile_definitions(client_test PRIVATE RECMETER_BUILT_BIN_DIR="$<TARGET_FILE_DIR:recmeterd>")
add_dependencies(client_test recmeterd)

if(RECMETER_FUZZ)
  add_subdirectory(fuzz)
endif()
