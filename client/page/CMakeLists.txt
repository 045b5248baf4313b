find_package(OpenSSL REQUIRED)

# Debian's libjs-dygraphs, or conda-forge's r-dygraphs. The page uses only what releases 1.1 and 2 have in common.
set(conda_package lib/R/library/dygraphs)
find_file(DYGRAPHS_SCRIPT NAMES dygraph.min.js dygraph-combined.js REQUIRED
          PATH_SUFFIXES share/javascript/dygraphs ${conda_package}/htmlwidgets/lib/dygraphs)
find_file(DYGRAPHS_LICENCE NAMES copyright NOTICE REQUIRED PATH_SUFFIXES share/doc/libjs-dygraphs ${conda_package})

# Reads files into one variable. A change to one of them configures the build again.
function(read_assets variable)
  set(whole "")
  foreach(path ${ARGN})
    file(READ ${path} text)
    string(APPEND whole "${text}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} "${whole}" PARENT_SCOPE)
endfunction()

read_assets(html page.html)
read_assets(style page.css)
read_assets(script elements.js charts.js training.js results.js main.js)
read_assets(library ${DYGRAPHS_SCRIPT})
read_assets(licence ${DYGRAPHS_LICENCE})
string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" library "${library}")  # A browser's tools would ask for it.
configure_file(assets.inc.in generated/assets.inc @ONLY)

recmeter_folder(recmeter_page)
target_link_libraries(recmeter_page
  PUBLIC recmeter_client
  PRIVATE recmeter_json absl::str_format absl::strings nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_include_directories(recmeter_page SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_options(recmeter_page PRIVATE -O1)
