# By file, since the CMake package of prometheus-cpp also demands all that its push client needs.
find_path(PROMETHEUS_INCLUDE_DIR prometheus/text_serializer.h REQUIRED)
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
find_package(OpenSSL REQUIRED)

# The Prometheus endpoint. It uses neither gRPC nor Protobuf.
recmeter_folder(recmeter_exporter)
target_include_directories(recmeter_exporter SYSTEM PRIVATE ${PROMETHEUS_INCLUDE_DIR} ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(recmeter_exporter PUBLIC recmeter_access recmeter_history PRIVATE ${PROMETHEUS_LIBRARY} OpenSSL::SSL)
set_source_files_properties(http.cc PROPERTIES COMPILE_OPTIONS -O1)  # cpp-httplib is slow to optimise.

# cpp-httplib is one header, but Debian moves the definitions into a library, whose options the header must be given.
file(STRINGS ${HTTPLIB_INCLUDE_DIR}/httplib.h httplib_definitions REGEX "^inline Server::Server")
if(NOT httplib_definitions)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB_SPLIT REQUIRED IMPORTED_TARGET cpp-httplib)
  target_link_libraries(recmeter_exporter PRIVATE PkgConfig::HTTPLIB_SPLIT)
endif()
