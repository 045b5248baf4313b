add_library(recmeter_gpu STATIC)
recmeter_expose_folder(recmeter_gpu gpu)
target_link_libraries(recmeter_gpu PUBLIC recmeter_metrics)

if(NOT RECMETER_HAS_CUDA)
  target_sources(recmeter_gpu PRIVATE without_cuda.cc)
  return()
endif()

target_sources(recmeter_gpu PRIVATE
  accumulator_memory.cc
  gpu_engine.cc
  gpu_evaluation.cc
  gpu_window.cc
  kernels/accumulator_kernels.cu
  kernels/count_pairs.cu
  kernels/executor.cu
  kernels/ingest.cu
  kernels/merge_levels.cu
  kernels/pack_histogram.cu
  kernels/publish.cu
  kernels/sort_ring.cu
  kernels/sum_groups.cu
  kernels/sum_histogram.cu
  kernels/update_sums.cu
  kernels/write_level.cu
  level_table.cc
  lifetime_transfer.cc
  passes.cc
  result_slots.cc
  row_gatherer.cc
  run_memory.cc
  runtime/branch.cc
  runtime/cuda_status.cc
  runtime/device_guard.cc
  runtime/handles.cc
  runtime/memory_pool.cc
  runtime/pipeline.cc
  runtime/device_context.cc
  runtime/scratch.cc
  runtime/staging.cc
  runtime/team.cc
  stream_copy.cc
  tiles.cc)
set_source_files_properties(kernels/accumulator_kernels.cu kernels/executor.cu PROPERTIES COMPILE_OPTIONS --extended-lambda)
# The static runtime loads the driver only when asked, so one binary starts with or without it.
target_link_libraries(recmeter_gpu PRIVATE CUDA::cudart_static)
