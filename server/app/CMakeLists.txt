find_package(OpenSSL REQUIRED)

recmeter_folder(recmeter_app)
target_link_libraries(recmeter_app
  PUBLIC recmeter_access recmeter_gpu recmeter_history
  PRIVATE recmeter_exporter recmeter_rpc CLI11::CLI11 OpenSSL::Crypto)

add_executable(recmeterd main.cc)
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1)  # It runs once, and CLI11 is slow to optimise.
target_link_libraries(recmeterd PRIVATE recmeter_app absl::synchronization)
