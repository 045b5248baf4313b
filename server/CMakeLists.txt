find_package(SQLite3 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Runs, writers, evaluations, runtimes and storage. It uses neither gRPC nor a particular engine.
add_library(
  recmeter_core STATIC
  core/batch.cc
  core/board.cc
  core/checkpoints.cc
  core/config.cc
  core/coverage.cc
  core/directory.cc
  core/evaluations.cc
  core/evaluations_storage.cc
  core/gaps.cc
  core/journal.cc
  core/layout.cc
  core/lifetime_codec.cc
  core/live_window.cc
  core/log.cc
  core/memory_limit.cc
  core/names.cc
  core/parked_window.cc
  core/reads.cc
  core/rebuild.cc
  core/record_codec.cc
  core/records.cc
  core/registry.cc
  core/residence.cc
  core/retention.cc
  core/rewind.cc
  core/roster.cc
  core/run.cc
  core/run_keeper.cc
  core/run_state.cc
  core/runtime.cc
  core/saved_checkpoints.cc
  core/segment_names.cc
  core/snapshot.cc
  core/starts.cc
  core/stream.cc
  core/timeline.cc
  storage/data_folder.cc
  storage/file_system.cc
  storage/permissions.cc
  storage/run_catalogue.cc
  storage/segment.cc
  storage/segment_log.cc
  storage/syncer.cc)
recmeter_expose_folder(recmeter_core server)
target_link_libraries(recmeter_core PUBLIC recmeter_metrics PRIVATE spdlog::spdlog SQLite::SQLite3)
target_include_directories(recmeter_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/health.pb.cc ${generated}/health.pb.h ${generated}/reflection.pb.cc ${generated}/reflection.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}/rpc --cpp_out=${generated} health.proto reflection.proto
  DEPENDS rpc/health.proto rpc/reflection.proto)
add_library(recmeter_standard_proto STATIC ${generated}/health.pb.cc ${generated}/reflection.pb.cc)
target_compile_options(recmeter_standard_proto PRIVATE -w)
target_include_directories(recmeter_standard_proto SYSTEM PUBLIC ${generated})
target_link_libraries(recmeter_standard_proto PUBLIC protobuf::libprotobuf)

add_subdirectory(access)
add_subdirectory(exporter)
add_subdirectory(history)

add_library(recmeter_allocator STATIC allocator.cc)
recmeter_expose_folder(recmeter_allocator server)

add_library(
  recmeter_server STATIC
  address.cc
  backend.cc
  daemon.cc
  listener.cc
  rpc/analysis_codec.cc
  rpc/config_codec.cc
  rpc/decode.cc
  rpc/encode.cc
  rpc/health.cc
  rpc/history_codec.cc
  rpc/received.cc
  rpc/reflection.cc
  rpc/service.cc
  serve.cc
  stop_watcher.cc)
target_link_libraries(recmeter_server PUBLIC recmeter_allocator recmeter_core recmeter_gpu
                      PRIVATE recmeter_access recmeter_exporter recmeter_history recmeter_proto recmeter_standard_proto)

add_executable(recmeterd flags.cc main.cc)
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1)  # It runs once, and CLI11 is slow to optimise.
target_link_libraries(recmeterd PRIVATE recmeter_server CLI11::CLI11)
