# It links nothing, so it cannot include the code that it judges.
add_library(recmeter_oracle STATIC oracle.cc)
recmeter_expose_folder(recmeter_oracle tests)

# Free of GoogleTest, so that benchmarks can use it too.
add_library(recmeter_engine_testing STATIC compare.cc every_metric.cc random_rows.cc rows.cc selections.cc)
recmeter_join_sources(recmeter_engine_testing)
target_link_libraries(recmeter_engine_testing PUBLIC recmeter_metrics recmeter_oracle)

add_library(recmeter_engine_fixture STATIC engine_fixture.cc)
target_link_libraries(recmeter_engine_fixture PUBLIC recmeter_engine_testing recmeter_gpu GTest::gtest)

recmeter_test(engine_test
  SOURCES evaluation_test.cc inputs_test.cc lifetime_test.cc oracle_test.cc portions_test.cc reference_test.cc
          save_test.cc sharing_test.cc stream_test.cc values_test.cc window_test.cc
  LIBRARIES recmeter_engine_fixture nlohmann_json::nlohmann_json)
