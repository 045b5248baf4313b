find_package(OpenSSL REQUIRED)

recmeter_folder(recmeter_access)
target_link_libraries(recmeter_access PUBLIC recmeter_base PRIVATE gRPC::grpc++ OpenSSL::SSL)
