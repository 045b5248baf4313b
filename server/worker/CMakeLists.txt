recmeter_folder(recmeter_worker
  live_window.cc memory_limit.cc parked_window.cc runtime.cc)
target_link_libraries(recmeter_worker PUBLIC recmeter_model)
