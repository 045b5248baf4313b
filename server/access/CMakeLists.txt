find_package(OpenSSL REQUIRED)

recmeter_folder(recmeter_access
  access.cc address.cc gate.cc listener.cc secret_file.cc tls.cc tokens.cc)
target_link_libraries(recmeter_access PUBLIC recmeter_base PRIVATE gRPC::grpc++ OpenSSL::SSL)
