find_package(FastFloat CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)

recmeter_folder(recmeter_files
  batch_reader.cc byte_source.cc cells.cc decoding.cc delimited_table.cc header.cc json_record.cc json_table.cc
  label_reader.cc column_roles.cc progress.cc record_reader.cc row_reader.cc text_buffer.cc totals.cc)
target_link_libraries(recmeter_files
  PUBLIC recmeter_client absl::flat_hash_set
  PRIVATE FastFloat::fast_float Iconv::Iconv ZLIB::ZLIB absl::flat_hash_map absl::str_format absl::strings
          nlohmann_json::nlohmann_json)
