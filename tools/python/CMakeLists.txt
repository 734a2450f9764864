find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.12 REQUIRED CONFIG)

# The whole package is put together in the build folder, where PYTHONPATH=build/python finds it.
set(package ${PROJECT_BINARY_DIR}/python/hodr)
nanobind_add_module(hodr_python NB_SUPPRESS_WARNINGS core.cpp analysis.cpp)
set_target_properties(hodr_python PROPERTIES UNITY_BUILD ON)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(hodr_python PRIVATE hodr_library)
# Another extension in the process may hold its own CUDA runtime.
target_link_options(hodr_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(hodr_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH_USE_LINK_PATH ON)
file(GLOB sources CONFIGURE_DEPENDS hodr/*.py hodr/*.pyi hodr/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  configure_file(${source} ${package}/ COPYONLY)
endforeach()

install(TARGETS hodr_python LIBRARY DESTINATION hodr COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${sources} DESTINATION hodr COMPONENT python EXCLUDE_FROM_ALL)

# A wheel has the command too, and in it the two share their libraries.
install(TARGETS hodr RUNTIME DESTINATION hodr/bin COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES hodr_command.py DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/config DESTINATION hodr COMPONENT wheel EXCLUDE_FROM_ALL)
if(HODR_PACK_LIBRARIES)
  install(CODE "execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/pack-libraries lib bin/hodr $<TARGET_FILE_NAME:hodr_python>
                                WORKING_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/hodr\" COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
