find_path(PROMETHEUS_INCLUDE_DIR prometheus/text_serializer.h)
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core)
if(PROMETHEUS_INCLUDE_DIR AND PROMETHEUS_LIBRARY)
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/metrics.cpp PROPERTIES COMPILE_DEFINITIONS HODR_WITH_PROMETHEUS
                              INCLUDE_DIRECTORIES ${PROMETHEUS_INCLUDE_DIR})
  target_link_libraries(hodr_library PRIVATE ${PROMETHEUS_LIBRARY})
else()
  message(STATUS "prometheus-cpp was not found, so --metrics will be refused")
endif()
