# What to build CUDA with and for. It needs no project, so `cmake -P` can run it.

# Sets CMAKE_CUDA_COMPILER to an nvcc that can build the GPU engine, or else unsets it and says why.
function(recmeter_find_nvcc)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "recmeter: nvcc was not found, so this build has the CPU engine only")
    return()
  endif()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE text ERROR_QUIET)
  if(text MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 13.0)
    message(WARNING "recmeter: ${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_MATCH_1}, so this build has the CPU engine only. "
                    "For the GPU engine, set CUDA_HOME to CUDA Toolkit 13.0 or later and build again.")
    unset(CMAKE_CUDA_COMPILER CACHE)  # The next configuration looks again.
  endif()
endfunction()

# Sets `result` to the compute capabilities of this machine's GPUs.
function(recmeter_present_gpus result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE text ERROR_QUIET TIMEOUT 60)
  string(REPLACE "\n" ";" capabilities "${text}")
  list(FILTER capabilities INCLUDE REGEX "^[0-9]+\\.[0-9]$")  # Errors go to the same stream.
  set(${result} ${capabilities} PARENT_SCOPE)
endfunction()

# Sets `result` to the architectures that the environment's CUDAARCHS names, or else to those of this machine's GPUs, or
# else to 90. CMake's own "native" fails without a GPU, and with one that nvcc does not know.
function(recmeter_present_architectures result)
  if(NOT "$ENV{CUDAARCHS}" STREQUAL "")
    set(${result} $ENV{CUDAARCHS} PARENT_SCOPE)
    return()
  endif()
  recmeter_present_gpus(capabilities)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE text ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" known "${text}")
  list(SORT known COMPARE NATURAL)

  set(chosen "")
  foreach(capability IN LISTS capabilities)
    # A GPU that is newer than nvcc compiles the PTX of an earlier architecture.
    string(REPLACE "." "" wanted ${capability})
    set(nearest "")
    foreach(architecture IN LISTS known)
      if(architecture LESS_EQUAL wanted)
        set(nearest ${architecture})
      endif()
    endforeach()
    if(NOT nearest)
      message(WARNING "recmeter: a GPU of compute capability ${capability} is too old for this CUDA toolkit.")
    endif()
    list(APPEND chosen ${nearest})
  endforeach()
  list(REMOVE_DUPLICATES chosen)
  if(NOT chosen)
    set(chosen 90)
  endif()
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
