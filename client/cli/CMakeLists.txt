# All of the CLI but its command line. The demo and the tests use parts of it.
recmeter_folder(recmeter_cli
  commands/analysis_commands.cc commands/check_command.cc commands/condition.cc commands/file_commands.cc
  commands/file_feed.cc commands/history_command.cc commands/run_commands.cc commands/servers.cc
  commands/task_choices.cc console.cc draw/axes.cc draw/grid.cc draw/line.cc draw/plot.cc
  report/analysis_report.cc report/from_proto.cc report/history_report.cc report/json_report.cc
  report/reading.cc report/side_by_side.cc report/table.cc report/text_report.cc watch/dashboard.cc watch/notices.cc
  watch/plain_log.cc watch/poller.cc watch/run_panels.cc watch/run_tracker.cc watch/selection.cc watch/task_panels.cc
  watch/terminal.cc watch/views.cc watch/watch_command.cc)
target_link_libraries(recmeter_cli
  PUBLIC recmeter_client recmeter_files absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)

add_executable(recmeter main.cc)
target_link_libraries(recmeter PRIVATE recmeter_cli CLI11::CLI11)
add_dependencies(recmeter recmeterd)

# These are slow to optimise, and the rows of a file pass through client/files and client/core.
foreach(target recmeter_cli recmeter)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
