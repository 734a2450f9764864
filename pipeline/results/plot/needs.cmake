pkg_check_modules(CAIRO IMPORTED_TARGET cairo cairo-ft cairo-pdf cairo-svg libpng)
find_file(HODR_FONT DejaVuSans.ttf HINTS $ENV{CONDA_PREFIX} PATHS /usr/share/fonts NO_CMAKE_FIND_ROOT_PATH
          PATH_SUFFIXES fonts truetype/dejavu dejavu dejavu-sans-fonts TTF DOC "The font of the plots")
if(CAIRO_FOUND AND HODR_FONT)
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/figure.cpp PROPERTIES COMPILE_DEFINITIONS HODR_CAIRO INCLUDE_DIRECTORIES
                                                         "${CAIRO_INCLUDE_DIRS}")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/font.cpp PROPERTIES COMPILE_DEFINITIONS "HODR_FONT=\"${HODR_FONT}\"" OBJECT_DEPENDS
                                                       ${HODR_FONT})
  target_link_libraries(hodr_library PRIVATE ${CAIRO_LINK_LIBRARIES})
else()
  message(WARNING "hodr will draw no plots: they need cairo, libpng and DejaVuSans.ttf (-DHODR_FONT).")
endif()
