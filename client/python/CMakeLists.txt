# What the Python package loads with ctypes, so that one file serves every Python.
add_library(recmeter_python MODULE binding/binding.cc binding/gatherer.cc ../files/cells.cc)
recmeter_expose_folder(recmeter_python client/python/binding)
# Text is hashed, and swapped columns are told, by the code that reads files, without the rest of that folder.
recmeter_expose_folder(recmeter_python client/files)
find_package(FastFloat CONFIG REQUIRED)
set_target_properties(recmeter_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                                 CXX_VISIBILITY_PRESET hidden)
target_link_libraries(recmeter_python PRIVATE recmeter_trainer absl::str_format absl::strings FastFloat::fast_float ${CMAKE_DL_LIBS})
target_link_options(recmeter_python PRIVATE LINKER:--exclude-libs,ALL)
if(NOT RECMETER_FUZZ) # Clang links the sanitizers' runtime only into programs.
  target_link_options(recmeter_python PRIVATE LINKER:--no-undefined)
endif()
add_dependencies(recmeter_python recmeter-sender recmeterd)

if(RECMETER_HAS_CUDA)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/binding)
  set(nvcc ${CMAKE_CUDA_COMPILER} $<$<BOOL:${CMAKE_CUDA_HOST_COMPILER}>:-ccbin=${CMAKE_CUDA_HOST_COMPILER}>)
  add_custom_command(
    OUTPUT gather_ptx.inc
    BYPRODUCTS gather.ptx gather.cubin
    COMMAND ${nvcc} -std=c++20 -ptx -arch=compute_75 ${source}/gather.cu -o gather.ptx
    COMMAND ${CMAKE_COMMAND} -D PTX=gather.ptx -D OUTPUT=gather_ptx.inc -P ${source}/EmbedKernel.cmake
    COMMAND ${nvcc} -cubin -arch=sm_75 gather.ptx -o gather.cubin
    DEPENDS binding/gather.cu binding/gather.h binding/EmbedKernel.cmake
    COMMAND_EXPAND_LISTS)
  add_custom_target(recmeter_gather_ptx DEPENDS gather_ptx.inc)
  add_dependencies(recmeter_python recmeter_gather_ptx)
  target_include_directories(recmeter_python PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
