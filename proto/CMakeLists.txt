set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(names analysis batch explain run service snapshot)
list(TRANSFORM names REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/recmeter/v1/\\1.proto" OUTPUT_VARIABLE protos)
list(TRANSFORM names REPLACE "(.+)" "${generated}/recmeter/v1/\\1.pb.cc" OUTPUT_VARIABLE sources)
list(APPEND sources ${generated}/recmeter/v1/service.grpc.pb.cc)
list(TRANSFORM sources REPLACE "\\.cc$" ".h" OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} ${protos}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${CMAKE_CURRENT_SOURCE_DIR}/recmeter/v1/service.proto
  DEPENDS ${protos}
  COMMENT "Generating recmeter.v1")

add_library(recmeter_proto STATIC ${sources})
target_compile_options(recmeter_proto PRIVATE -w)
target_include_directories(recmeter_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(recmeter_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)

add_subdirectory(json)
add_subdirectory(ring)
