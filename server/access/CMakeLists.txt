find_package(OpenSSL REQUIRED)

recmeter_folder(recmeter_access
  access.cc address.cc gate.cc pem.cc secret_file.cc tokens.cc)
target_link_libraries(recmeter_access PUBLIC recmeter_base PRIVATE gRPC::grpc++ OpenSSL::Crypto)
