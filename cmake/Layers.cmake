# Lets `target` and whatever links it include `folder`, a path from the root, as "folder/name.h". The source root is on
# no include path, so a folder cannot include one that it does not link.
function(recmeter_expose_folder target folder)
  string(REPLACE "/" "_" name ${folder})
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# recmeter_folder(TARGET source...): the library of the current folder.
function(recmeter_folder target)
  add_library(${target} STATIC ${ARGN})
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
  recmeter_expose_folder(${target} ${folder})
endfunction()
