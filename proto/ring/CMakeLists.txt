recmeter_folder(recmeter_ring bell.cc door.cc record.cc ring.cc)
set_target_properties(recmeter_ring PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(recmeter_ring PUBLIC absl::status absl::statusor PRIVATE absl::str_format absl::strings)
