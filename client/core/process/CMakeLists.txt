add_executable(recmeter-sender latest.cc main.cc rank_service.cc reader_service.cc spread_service.cc trainer_link.cc)
recmeter_join_sources(recmeter-sender)
recmeter_expose_folder(recmeter-sender client/core/process)
target_link_libraries(recmeter-sender PRIVATE recmeter_client recmeter_json recmeter_page absl::str_format absl::strings nlohmann_json::nlohmann_json)
target_compile_options(recmeter-sender PRIVATE -O1)  # The rows pass through client/core only.
