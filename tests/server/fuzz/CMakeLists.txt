# For the preset asan, which instruments the libraries too. Each program NAME gets a first corpus in NAME_corpus,
# beside it.
function(recmeter_fuzzer name)
  add_executable(${name} ${name}.cc ${ARGN})
  recmeter_expose_folder(${name} tests)
  target_link_libraries(${name} PRIVATE recmeter_run)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}_corpus)
endfunction()

recmeter_fuzzer(log_fuzzer ../fake_files.cc)
file(GLOB segments ${CMAKE_CURRENT_SOURCE_DIR}/../format_v1/runs/*/*.log)
add_custom_command(TARGET log_fuzzer POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E cat ${segments} > $<TARGET_FILE:log_fuzzer>_corpus/seed)

recmeter_fuzzer(batch_fuzzer)
target_link_libraries(batch_fuzzer PRIVATE recmeter_rpc)
add_custom_command(
  TARGET batch_fuzzer POST_BUILD
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --encode=recmeter.v1.Batch recmeter/v1/batch.proto
          < ${CMAKE_CURRENT_SOURCE_DIR}/batch.txtpb > $<TARGET_FILE:batch_fuzzer>_corpus/seed)

recmeter_fuzzer(ring_fuzzer)
target_link_libraries(ring_fuzzer PRIVATE recmeter_rpc)
