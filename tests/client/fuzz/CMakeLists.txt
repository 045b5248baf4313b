# Configure as for tests/server/fuzz.
add_executable(file_fuzzer file_fuzzer.cc)
target_link_libraries(file_fuzzer PRIVATE recmeter_files)
target_link_options(file_fuzzer PRIVATE -fsanitize=fuzzer)

set(corpus ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/file_fuzzer_corpus)
file(COPY seeds/ DESTINATION ${corpus})
add_custom_command(
  TARGET file_fuzzer POST_BUILD WORKING_DIRECTORY ${corpus}
  COMMAND gzip -c quoted.csv nested.jsonl > members.gz
  COMMAND iconv -f UTF-8 -t UTF-16 semicolons.csv > utf16.csv
  COMMAND gzip -c utf16.csv > utf16.gz)
