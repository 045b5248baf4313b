# Configure as for tests/server/fuzz. The readers are compiled again here, because their library links gRPC.
find_package(FastFloat CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)

get_target_property(reader_sources recmeter_files SOURCES)
list(TRANSFORM reader_sources PREPEND ${PROJECT_SOURCE_DIR}/client/files/)
add_executable(file_fuzzer file_fuzzer.cc ${reader_sources} ${PROJECT_SOURCE_DIR}/client/core/text.cc)
recmeter_expose_folder(file_fuzzer client)
target_link_libraries(file_fuzzer PRIVATE
  FastFloat::fast_float Iconv::Iconv ZLIB::ZLIB absl::flat_hash_set absl::statusor absl::str_format absl::strings
  nlohmann_json::nlohmann_json)
target_link_options(file_fuzzer PRIVATE -fsanitize=fuzzer)

set(corpus ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/file_fuzzer_corpus)
file(COPY seeds/ DESTINATION ${corpus})
add_custom_command(
  TARGET file_fuzzer POST_BUILD WORKING_DIRECTORY ${corpus}
  COMMAND gzip -c quoted.csv nested.jsonl > members.gz
  COMMAND iconv -f UTF-8 -t UTF-16 semicolons.csv > utf16.csv
  COMMAND gzip -c utf16.csv > utf16.gz)
