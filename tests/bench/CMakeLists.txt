foreach(program engine_bench ingest_bench ranks_bench)
  add_executable(${program} ${program}.cc)
  target_compile_options(${program} PRIVATE -O1)  # The time is spent in the libraries.
  target_link_libraries(${program} PRIVATE recmeter_engine_testing CLI11::CLI11 nlohmann_json::nlohmann_json)
endforeach()
target_link_libraries(engine_bench PRIVATE recmeter_gpu)
target_link_libraries(ingest_bench PRIVATE recmeter_client)
target_link_libraries(ranks_bench PRIVATE recmeter_client)

add_executable(copy_server copy_server.cc)
target_link_libraries(copy_server PRIVATE recmeter_base recmeter_proto)
