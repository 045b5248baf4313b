recmeter_folder(recmeter_base
  allocator.cc log.cc names.cc)
target_link_libraries(recmeter_base PUBLIC recmeter_metrics PRIVATE spdlog::spdlog)
