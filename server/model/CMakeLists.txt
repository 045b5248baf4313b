recmeter_folder(recmeter_model
  batch.cc board.cc checkpoints.cc config.cc coverage.cc gaps.cc layout.cc segment_names.cc snapshot.cc)
target_link_libraries(recmeter_model PUBLIC recmeter_base)
