# Linked by path, so that the library's other files keep their compiler flags.
find_library(PUGIXML_LIBRARY pugixml REQUIRED)
target_link_libraries(hodr_library PRIVATE ${PUGIXML_LIBRARY})
