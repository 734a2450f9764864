target_link_libraries(hodr_library PRIVATE ${CMAKE_DL_LIBS})
