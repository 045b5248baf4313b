recmeter_folder(recmeter_history
  history.cc history_store.cc recorder.cc)
target_link_libraries(recmeter_history PUBLIC recmeter_run)
