# The installed library, for find_package(hodr). It is shared, and its headers need only the standard library, so a
# program that uses it has nothing else to find.
add_library(hodr_shared SHARED $<TARGET_OBJECTS:hodr_kernels> $<TARGET_OBJECTS:hodr_hot> $<TARGET_OBJECTS:hodr_library>)
target_link_libraries(hodr_shared PRIVATE hodr_library)
# The program may hold its own CUDA runtime.
target_link_options(hodr_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
target_compile_features(hodr_shared INTERFACE cxx_std_20)
set_target_properties(
  hodr_shared PROPERTIES OUTPUT_NAME hodr EXPORT_NAME hodr LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                         SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH_USE_LINK_PATH ON)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hodrConfigVersion.cmake COMPATIBILITY SameMajorVersion)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hodr)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS hodr_shared EXPORT hodr INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/hd TYPE INCLUDE)
install(EXPORT hodr NAMESPACE hodr:: FILE hodrConfig.cmake DESTINATION ${config_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hodrConfigVersion.cmake DESTINATION ${config_folder})

if(HODR_TESTS)
  # Here the example gets a place in compile_commands.json, and so the lint.
  add_library(hodr_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/find-pulses/main.cpp)
  target_include_directories(hodr_example PRIVATE ${PROJECT_SOURCE_DIR})
endif()
