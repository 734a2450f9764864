# Built only by name: cmake --build build --target bench_group
add_executable(bench_group group.cpp)
target_link_libraries(bench_group PRIVATE hodr_library)

add_executable(bench_read read.cpp)
target_link_libraries(bench_read PRIVATE hodr_library)
