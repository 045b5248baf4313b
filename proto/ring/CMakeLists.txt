recmeter_folder(recmeter_ring)
set_target_properties(recmeter_ring PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(recmeter_ring PUBLIC absl::status absl::statusor PRIVATE absl::str_format absl::strings)
