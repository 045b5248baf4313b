find_package(SQLite3 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

recmeter_folder(recmeter_storage)
target_link_libraries(recmeter_storage PUBLIC recmeter_base PRIVATE SQLite::SQLite3)
target_include_directories(recmeter_storage SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
