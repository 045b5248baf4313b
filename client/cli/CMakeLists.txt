# All of the CLI but its command line. The demo and the tests use parts of it.
recmeter_folder(recmeter_cli commands draw report watch)
target_link_libraries(recmeter_cli
  PUBLIC recmeter_client recmeter_files absl::str_format absl::strings
  PRIVATE recmeter_page nlohmann_json::nlohmann_json Threads::Threads)

add_executable(recmeter main.cc)
target_link_libraries(recmeter PRIVATE recmeter_cli CLI11::CLI11)
add_dependencies(recmeter recmeterd)

# These are slow to optimise, and the rows of a file pass through client/files and client/core.
foreach(target recmeter_cli recmeter)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
