recmeter_folder(recmeter_json)
target_link_libraries(recmeter_json PUBLIC recmeter_proto PRIVATE absl::strings nlohmann_json::nlohmann_json)
