# What `cmake --install` installs: the components `programs` and `library`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS recmeterd recmeter COMPONENT programs)
install(DIRECTORY docs/ TYPE DOC COMPONENT programs FILES_MATCHING PATTERN "*.md")
install(FILES ${DYGRAPHS_LICENCE} TYPE DOC RENAME copyright.dygraphs COMPONENT programs)

set(data_dir ${CMAKE_INSTALL_DATADIR}/recmeter)
install(PROGRAMS deploy/make-secrets.sh DESTINATION ${data_dir} COMPONENT programs)
install(DIRECTORY deploy/prometheus deploy/grafana DESTINATION ${data_dir} COMPONENT programs
        PATTERN "*_test.yml" EXCLUDE)

# The same name serves after find_package and after add_subdirectory.
add_library(recmeter::client ALIAS recmeter_client)
set_target_properties(recmeter_client PROPERTIES EXPORT_NAME client)
set_target_properties(recmeter_proto PROPERTIES EXPORT_NAME proto)
set_target_properties(recmeter_ring PROPERTIES EXPORT_NAME ring)
set_target_properties(recmeter_trainer PROPERTIES EXPORT_NAME trainer)
target_compile_features(recmeter_client INTERFACE cxx_std_20)

install(TARGETS recmeter_client recmeter_proto recmeter_ring recmeter_trainer EXPORT recmeter COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/core/include/recmeter proto/recmeter ${PROJECT_BINARY_DIR}/proto/generated/recmeter
        TYPE INCLUDE COMPONENT library FILES_MATCHING PATTERN "*.h" PATTERN "*.proto")

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/recmeter)
install(EXPORT recmeter NAMESPACE recmeter:: FILE recmeter-targets.cmake DESTINATION ${package_dir} COMPONENT library)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/recmeter-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/recmeter-config.cmake ${PROJECT_BINARY_DIR}/recmeter-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
  include(cmake/Wheel.cmake)
endif()
