recmeter_folder(recmeter_run
  directory.cc evaluations.cc evaluations_storage.cc reads.cc registry.cc roster.cc run.cc run_keeper.cc run_state.cc
  starts.cc stream.cc)
target_link_libraries(recmeter_run PUBLIC recmeter_journal)
