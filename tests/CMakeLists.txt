find_package(Catch2 3 REQUIRED)
find_package(rapidcheck REQUIRED)
include(Catch)

# One program for each folder of tests. CTest runs each case by itself, so that a skipped one shows by name.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.cpp)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  compile_like_library(test_${folder})
  target_link_libraries(test_${folder} PRIVATE Catch2::Catch2WithMain rapidcheck)
  include(${folder}/needs.cmake OPTIONAL)
  catch_discover_tests(test_${folder} TEST_PREFIX "${folder}: " DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)
endforeach()

# Catch2 exits with 4 if it skipped every case.
add_test(NAME "group: A GPU without memory pools gives the same" COMMAND test_group [gpu])
set_tests_properties("group: A GPU without memory pools gives the same" PROPERTIES ENVIRONMENT HODR_CUDA_POOLS=OFF
                     SKIP_RETURN_CODE 4 TIMEOUT 900)

add_dependencies(test_front hodr)
target_compile_definitions(test_front PRIVATE HODR_PROGRAM="$<TARGET_FILE:hodr>" HODR_ROOT="${PROJECT_SOURCE_DIR}")

find_package(hwy REQUIRED)
target_link_libraries(test_search PRIVATE hwy::hwy)

if(TARGET hodr_python)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    add_test(NAME "python: ${name}" COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${file})
    set_tests_properties("python: ${name}" PROPERTIES TIMEOUT 900 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
                         ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;HODR_PROGRAM=$<TARGET_FILE:hodr>")
  endforeach()
endif()
