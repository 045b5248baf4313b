# kernels/ includes runtime/, and this folder includes both.
add_library(recmeter_gpu STATIC)
recmeter_expose_folder(recmeter_gpu gpu)
recmeter_join_sources(recmeter_gpu)
target_link_libraries(recmeter_gpu PUBLIC recmeter_metrics)

if(NOT RECMETER_HAS_CUDA)
  target_sources(recmeter_gpu PRIVATE without_cuda.cc)
  return()
endif()

target_sources(recmeter_gpu PRIVATE
  accumulator_memory.cc
  delta_replay.cc
  estimates.cc
  fetch_plan.cc
  find_device.cc
  gpu_engine.cc
  gpu_evaluation.cc
  gpu_window.cc
  level_table.cc
  lifetime_transfer.cc
  move_rows.cc
  passes.cc
  portion_plan.cc
  portion_results.cc
  result_slots.cc
  row_gatherer.cc
  run_memory.cc
  runtime/branch.cc
  runtime/cuda_status.cc
  runtime/device_guard.cc
  runtime/fetcher.cc
  runtime/handles.cc
  runtime/memory_pool.cc
  runtime/pipeline.cc
  runtime/device_context.cc
  runtime/scratch.cc
  runtime/staging.cc
  runtime/team.cc
  stream_copy.cc
  tiles.cc)

# Compiles files of kernels/ as one, since most of a small file's time goes to CUB's headers. Their private names must
# differ. CMake's own unity builds leave CUDA out before version 3.31.
function(recmeter_join_kernels name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"gpu/kernels/\\0\"\n" OUTPUT_VARIABLE lines)
  string(JOIN "" content ${lines})
  file(CONFIGURE OUTPUT ${name} CONTENT "${content}")
  target_sources(recmeter_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

recmeter_join_kernels(accumulator_kernels.cu accumulator_kernels.cu)
recmeter_join_kernels(replay_kernels.cu
  convert_columns.cu count_pairs.cu ingest.cu merge_levels.cu merge_tiles.cu publish.cu sum_histogram.cu sum_ranges.cu
  update_sums.cu write_level.cu)
recmeter_join_kernels(device_wide_kernels.cu executor.cu pack_histogram.cu sort_ring.cu sum_groups.cu)
target_compile_options(recmeter_gpu PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
# The static runtime loads the driver only when asked, so one binary starts with or without it.
target_link_libraries(recmeter_gpu PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
