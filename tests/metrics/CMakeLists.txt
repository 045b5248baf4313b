recmeter_test(metrics_test
  SOURCES batch_test.cc catalogue_test.cc cpu_engine_test.cc cpu_evaluation_test.cc cpu_levels_test.cc cpu_memory_test.cc
          cpu_merge_test.cc query_layer_test.cc validation_test.cc
  LIBRARIES recmeter_engine_testing)
