find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
find_library(HDF5_LIBRARY NAMES hdf5 hdf5_serial)
# Blosc2 transposes bits as the bitshuffle filter does, which itself comes only as a plugin for one version of HDF5.
pkg_check_modules(BITSHUFFLE QUIET blosc2 liblz4)
if(HDF5_INCLUDE_DIR AND HDF5_LIBRARY AND BITSHUFFLE_FOUND)
  # Linked by path, so that the library's other files keep their compiler flags.
  target_link_libraries(hodr_library PRIVATE ${HDF5_LIBRARY} ${BITSHUFFLE_LINK_LIBRARIES})
  set_source_files_properties(
    ${CMAKE_CURRENT_LIST_DIR}/hdf5_filterbank.cpp ${CMAKE_CURRENT_LIST_DIR}/bitshuffle.cpp
    PROPERTIES COMPILE_DEFINITIONS HODR_READS_HDF5 INCLUDE_DIRECTORIES "${HDF5_INCLUDE_DIR};${BITSHUFFLE_INCLUDE_DIRS}")
else()
  message(STATUS "HDF5, LZ4 or Blosc2 was not found, so hodr will not read HDF5 filterbanks")
endif()
