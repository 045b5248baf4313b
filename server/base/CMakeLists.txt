recmeter_folder(recmeter_base)
target_link_libraries(recmeter_base PUBLIC recmeter_metrics PRIVATE spdlog::spdlog)
