add_executable(recmeter-demo main.cc simulated_job.cc)
recmeter_expose_folder(recmeter-demo examples/demo)
target_link_libraries(recmeter-demo PRIVATE recmeter_cli CLI11::CLI11)
add_dependencies(recmeter-demo recmeterd)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1)  # CLI11 is slow to optimise.
