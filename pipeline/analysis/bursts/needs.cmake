pkg_check_modules(CMINPACK REQUIRED cminpack)
target_link_libraries(hodr_library PRIVATE ${CMINPACK_LINK_LIBRARIES})
