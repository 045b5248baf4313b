find_package(FastFloat CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)

# The program carries its script, so that it works however it was installed.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS parquet_columns.py)
file(READ parquet_columns.py script)
file(CONFIGURE OUTPUT generated/parquet_columns.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)

recmeter_folder(recmeter_files)
target_include_directories(recmeter_files PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(recmeter_files
  PUBLIC recmeter_trainer absl::flat_hash_set absl::str_format
  PRIVATE FastFloat::fast_float Iconv::Iconv LibArchive::LibArchive ZLIB::ZLIB absl::flat_hash_map absl::strings
          nlohmann_json::nlohmann_json)
