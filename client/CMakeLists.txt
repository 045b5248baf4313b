find_package(OpenSSL REQUIRED)

add_library(recmeter_client STATIC
  lib/checkpoint_token.cc lib/client.cc lib/connection.cc lib/credentials.cc lib/outbox.cc lib/packing.cc lib/sender.cc
  lib/text.cc lib/watch_call.cc lib/writer.cc lib/writer_state.cc)
target_include_directories(recmeter_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
recmeter_expose_folder(recmeter_client client)
target_link_libraries(recmeter_client
  PUBLIC recmeter_proto absl::status absl::statusor absl::time
  PRIVATE absl::base absl::str_format absl::strings absl::synchronization OpenSSL::Crypto Threads::Threads)

add_subdirectory(input)

# All of the CLI but its command line. The demo and the tests use parts of it.
add_library(recmeter_cli STATIC
  cli/console.cc cli/file_commands.cc cli/file_feed.cc cli/json_report.cc cli/private_daemon.cc cli/run_commands.cc
  cli/servers.cc cli/table.cc cli/text_report.cc)
set(analysis_sources cli/analysis_commands.cc cli/analysis_report.cc cli/side_by_side.cc cli/task_choices.cc)
set(dashboard_sources
  cli/check_command.cc cli/condition.cc cli/from_proto.cc cli/gaps.cc cli/history_command.cc cli/history_report.cc
  cli/reading.cc cli/draw/axes.cc cli/draw/grid.cc cli/draw/line.cc cli/draw/plot.cc
  cli/watch/dashboard.cc cli/watch/notices.cc cli/watch/plain_log.cc cli/watch/poller.cc cli/watch/run_panels.cc
  cli/watch/run_tracker.cc cli/watch/selection.cc cli/watch/task_panels.cc cli/watch/terminal.cc cli/watch/views.cc
  cli/watch/watch_command.cc)
target_sources(recmeter_cli PRIVATE ${analysis_sources} ${dashboard_sources})
target_link_libraries(recmeter_cli
  PUBLIC recmeter_input absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)

add_executable(recmeter cli/main.cc)
add_executable(recmeter-demo demo/main.cc demo/simulated_job.cc)
foreach(program recmeter recmeter-demo)
  target_link_libraries(${program} PRIVATE recmeter_cli CLI11::CLI11)
  add_dependencies(${program} recmeterd)
endforeach()
# These are slow to optimise, and run seldom.
set_source_files_properties(cli/json_report.cc cli/main.cc demo/main.cc ${analysis_sources} ${dashboard_sources}
                            PROPERTIES COMPILE_OPTIONS -O1)
