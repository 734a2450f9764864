cmake_minimum_required(VERSION 3.25)
project(find-pulses LANGUAGES CXX)

find_package(hodr 0.2 REQUIRED)
add_executable(find-pulses main.cpp)
target_link_libraries(find-pulses PRIVATE hodr::hodr)
