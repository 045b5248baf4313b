# For `cmake -P`: prints the nvcc that the build would use, and the compute capabilities of the GPUs.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/CudaToolkit.cmake)

recmeter_find_nvcc()
if(CMAKE_CUDA_COMPILER)
  message(STATUS "nvcc=${CMAKE_CUDA_COMPILER}")
endif()
recmeter_present_gpus(capabilities)
foreach(capability IN LISTS capabilities)
  message(STATUS "gpu=${capability}")
endforeach()
