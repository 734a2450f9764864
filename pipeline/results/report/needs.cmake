# plotly.js comes from the `plotly` package of conda or pip.
find_program(HODR_PLOTLY_PYTHON NAMES python3 python)
execute_process(
  COMMAND ${HODR_PLOTLY_PYTHON} -c "import importlib.util as u; print(u.find_spec('plotly').submodule_search_locations[0])"
  OUTPUT_VARIABLE plotly_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_file(HODR_PLOTLY plotly.min.js HINTS ${plotly_package}/package_data NO_CMAKE_FIND_ROOT_PATH
          DOC "plotly.js, which every report carries")
if(NOT HODR_PLOTLY)
  message(FATAL_ERROR "plotly.min.js was not found. Install Python's plotly package, or name the file with -DHODR_PLOTLY.")
endif()

file(GLOB web_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/web/*)
set_source_files_properties(
  ${CMAKE_CURRENT_LIST_DIR}/assets.cpp PROPERTIES OBJECT_DEPENDS "${web_files};${HODR_PLOTLY}" COMPILE_DEFINITIONS
                               "HODR_WEB=\"${CMAKE_CURRENT_LIST_DIR}/web\";HODR_PLOTLY=\"${HODR_PLOTLY}\"")
