add_library(recmeter_server_fakes STATIC fake_engine.cc fake_files.cc status_for_tsan.cc)
recmeter_join_sources(recmeter_server_fakes)
target_link_libraries(recmeter_server_fakes PUBLIC recmeter_run recmeter_engine_testing GTest::gmock)

# Free of gRPC, so it can run under ThreadSanitizer.
recmeter_test(server_core_test SOURCES limits_test.cc scheduling_test.cc worker_test.cc LIBRARIES recmeter_server_fakes)
recmeter_test(server_storage_test
  SOURCES crash_test.cc damage_test.cc disk_test.cc format_test.cc recovery_test.cc retention_test.cc rewind_test.cc
  LIBRARIES recmeter_server_fakes)
recmeter_test(server_order_test SOURCES seeded_order_test.cc step_order_test.cc LIBRARIES recmeter_server_fakes)

recmeter_test(server_test
  SOURCES allocator_test.cc backend_test.cc concurrency_test.cc cores_test.cc evaluation_test.cc
          following_engine_test.cc health_test.cc program_test.cc service_fixture.cc service_test.cc stored_service_test.cc
  LIBRARIES recmeter_server_fakes recmeter_app recmeter_gpu recmeter_standard_proto recmeter_proto)
target_compile_definitions(server_test PRIVATE RECMETERD="$<TARGET_FILE:recmeterd>")
add_dependencies(server_test recmeterd)

option(RECMETER_FUZZ "Build the libFuzzer targets, which need clang" OFF)
if(RECMETER_FUZZ)
  add_subdirectory(fuzz)
endif()
