# The target `recmeter_wheel` and the component `wheel`: what deploy/wheel/backend.py puts into the Python package.

set(programs recmeterd recmeter recmeter-sender recmeter_python)
add_custom_target(recmeter_wheel DEPENDS ${programs})
install(TARGETS ${programs} DESTINATION recmeter/bin COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES ${DYGRAPHS_LICENCE} DESTINATION recmeter RENAME copyright.dygraphs COMPONENT wheel EXCLUDE_FROM_ALL)

if(SKBUILD)
  # The system's libraries may be where its loader does not look.
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(RECMETER_HAS_CUDA)
  string(REPLACE "-real" "" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  list(JOIN architectures ", " architectures)
  file(WRITE ${PROJECT_BINARY_DIR}/engines.txt "the CPU engine, and the GPU engine for CUDA architectures ${architectures}")
else()
  file(WRITE ${PROJECT_BINARY_DIR}/engines.txt "the CPU engine only")
endif()
