# ERFA is the system's if there is one. Otherwise pip fetches its source, once, and the routines that we call are built.
pkg_check_modules(ERFA QUIET IMPORTED_TARGET erfa)
if(ERFA_FOUND)
  target_link_libraries(hodr_library PRIVATE ${ERFA_LINK_LIBRARIES})
  set(erfa_headers ${ERFA_INCLUDE_DIRS})
else()
  set(HODR_ERFA_SOURCE ${PROJECT_BINARY_DIR}/erfa CACHE PATH "ERFA's source: a folder with LICENSE and src/erfa.h")
  if(NOT EXISTS ${HODR_ERFA_SOURCE}/src/erfa.h)
    find_program(HODR_PIP_PYTHON NAMES python3 python REQUIRED)
    set(download ${CMAKE_CURRENT_BINARY_DIR}/erfa-download)
    # A pip that is building hodr has set these for hodr's own backend.
    execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=_PYPROJECT_HOOKS_BACKEND_PATH
                            --unset=PEP517_BACKEND_PATH ${HODR_PIP_PYTHON} -m pip download --quiet --no-deps
                            --dest ${download} --requirement ${CMAKE_CURRENT_LIST_DIR}/erfa-source.txt
                    RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "pip could not fetch ERFA. Install its library, or name its source with -DHODR_ERFA_SOURCE.")
    endif()
    file(GLOB archive ${download}/*.tar.gz)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${download} PATTERNS "*/liberfa/erfa/src" "*/liberfa/erfa/LICENSE")
    file(GLOB unpacked ${download}/*/liberfa/erfa)
    file(COPY ${unpacked}/ DESTINATION ${HODR_ERFA_SOURCE})
    file(REMOVE_RECURSE ${download})
  endif()
  set(erfa_headers ${HODR_ERFA_SOURCE}/src)
  set(routines anp anpm bi00 bp00 bpn2xy c2i00b c2ibpn c2ixy c2ixys c2s c2t00b c2tcio cal2jd cp cr dat dtdb epv00
               era00 erfadatextra fad03 fae03 faf03 fal03 falp03 faom03 fapa03 fave03 icrs2g ir jd2cal numat nut00b
               obl80 pn00 pn00b pnm00b pom00 pr00 rx rxp rxr ry rz s00 s2c tr trxp)
  list(TRANSFORM routines REPLACE ".+" "${erfa_headers}/\\0.c")
  add_library(hodr_erfa STATIC ${routines})
  set_target_properties(hodr_erfa PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 C_VISIBILITY_PRESET hidden)
  target_compile_options(hodr_erfa PRIVATE -O1 -w)
  target_link_libraries(hodr_library PRIVATE hodr_erfa)
  install(FILES ${HODR_ERFA_SOURCE}/LICENSE TYPE DOC RENAME LICENSE.erfa)
  install(FILES ${HODR_ERFA_SOURCE}/LICENSE DESTINATION hodr RENAME LICENSE.erfa COMPONENT python EXCLUDE_FROM_ALL)
endif()

list(TRANSFORM erfa_headers PREPEND "-isystem;")
set(galaxy_dm ${PROJECT_SOURCE_DIR}/data/galaxy_dm.bin)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/astrometry.cpp ${CMAKE_CURRENT_LIST_DIR}/galaxy.cpp
                            PROPERTIES COMPILE_OPTIONS "${erfa_headers}")
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/galaxy.cpp PROPERTIES OBJECT_DEPENDS ${galaxy_dm}
                            COMPILE_DEFINITIONS "HODR_GALAXY_DM=\"${galaxy_dm}\"")
