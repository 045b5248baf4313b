# What runs inside a trainer's process. It links neither gRPC nor Protobuf, so forking stays safe and nothing clashes.
recmeter_folder(recmeter_trainer)
set_target_properties(recmeter_trainer PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(recmeter_trainer
  PUBLIC recmeter_ring absl::status absl::statusor absl::time
  PRIVATE absl::str_format absl::strings Threads::Threads)
