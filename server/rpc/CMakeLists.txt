set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/health.pb.cc ${generated}/health.pb.h ${generated}/reflection.pb.cc ${generated}/reflection.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} health.proto reflection.proto
  DEPENDS health.proto reflection.proto)
add_library(recmeter_standard_proto STATIC ${generated}/health.pb.cc ${generated}/reflection.pb.cc)
target_compile_options(recmeter_standard_proto PRIVATE -w)
target_include_directories(recmeter_standard_proto SYSTEM PUBLIC ${generated})
target_link_libraries(recmeter_standard_proto PUBLIC protobuf::libprotobuf)

recmeter_folder(recmeter_rpc)
target_link_libraries(recmeter_rpc
  PUBLIC recmeter_explain recmeter_history recmeter_json recmeter_proto recmeter_ring recmeter_standard_proto
  PRIVATE recmeter_access)
