find_package(OpenSSL REQUIRED)
add_subdirectory(trainer)

recmeter_folder(recmeter_client)
target_link_libraries(recmeter_client
  PUBLIC recmeter_proto recmeter_trainer absl::status absl::statusor absl::time
  PRIVATE absl::str_format absl::strings absl::synchronization OpenSSL::Crypto Threads::Threads)
target_include_directories(recmeter_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_subdirectory(process)
