find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(indicators REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hodr ${sources})
target_link_libraries(hodr PRIVATE hodr_library Boost::program_options indicators::indicators)
set_target_properties(hodr PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS hodr)
