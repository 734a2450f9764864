# Linked by path, so that the library's other files keep their compiler flags.
find_library(PUGIXML_LIBRARY pugixml REQUIRED)
target_link_libraries(hodr_library PRIVATE ${PUGIXML_LIBRARY})

find_path(HIGHFIVE_INCLUDE_DIR highfive/H5File.hpp)
# input/files has looked for HDF5.
if(HIGHFIVE_INCLUDE_DIR AND HDF5_INCLUDE_DIR AND HDF5_LIBRARY)
  target_link_libraries(hodr_library PRIVATE ${HDF5_LIBRARY})
  set_source_files_properties(
    ${CMAKE_CURRENT_LIST_DIR}/hdf5.cpp PROPERTIES COMPILE_DEFINITIONS HODR_WITH_HDF5
                                                  INCLUDE_DIRECTORIES "${HIGHFIVE_INCLUDE_DIR};${HDF5_INCLUDE_DIR}")
else()
  message(STATUS "HighFive or HDF5 was not found, so hodr will not export to FETCH")
endif()
