# By file, since the CMake package of prometheus-cpp also demands all that its push client needs.
find_path(PROMETHEUS_INCLUDE_DIR prometheus/text_serializer.h REQUIRED)
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)
find_path(CIVETWEB_INCLUDE_DIR civetweb.h REQUIRED)
find_library(CIVETWEB_LIBRARY civetweb REQUIRED)

# The Prometheus endpoint. It uses neither gRPC nor Protobuf.
recmeter_folder(recmeter_exporter daemon_series.cc endpoint.cc exporter.cc page.cc run_series.cc sampler.cc)
target_include_directories(recmeter_exporter SYSTEM PRIVATE ${PROMETHEUS_INCLUDE_DIR} ${CIVETWEB_INCLUDE_DIR})
target_link_libraries(recmeter_exporter PUBLIC recmeter_access recmeter_run
                      PRIVATE ${PROMETHEUS_LIBRARY} ${CIVETWEB_LIBRARY})
