find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(indicators REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hodr ${sources})
compile_like_library(hodr)
target_link_libraries(hodr PRIVATE Boost::program_options indicators::indicators)
set_target_properties(hodr PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS hodr)

foreach(shell_and_file IN ITEMS "bash;bash-completion/completions/hodr" "zsh;zsh/site-functions/_hodr"
                                "fish;fish/vendor_completions.d/hodr.fish")
  list(POP_FRONT shell_and_file shell file)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:hodr>\" completion ${shell} OUTPUT_FILE \"${script}\"
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endforeach()
