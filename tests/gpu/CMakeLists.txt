if(NOT RECMETER_HAS_CUDA)
  return()
endif()

recmeter_test(gpu_test
  SOURCES catalogue_test.cc device_guard_test.cc fetch_test.cc graph_test.cc in_flight_test.cc level_table_test.cc
          memory_test.cc stream_copy_test.cc tiles_test.cc trace_test.cc
  LIBRARIES recmeter_engine_fixture recmeter_gpu CUDA::cudart_static)
