recmeter_folder(recmeter_journal
  journal.cc lifetime_codec.cc rebuild.cc record_codec.cc records.cc residence.cc retention.cc rewind.cc
  saved_checkpoints.cc timeline.cc)
target_link_libraries(recmeter_journal PUBLIC recmeter_storage recmeter_worker)
