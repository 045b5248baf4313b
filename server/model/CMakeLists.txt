recmeter_folder(recmeter_model
  batch.cc snapshot_cache.cc checkpoints.cc config.cc run_progress.cc gaps.cc run_schema.cc slice_names.cc snapshot.cc)
target_link_libraries(recmeter_model PUBLIC recmeter_base)
