find_package(PkgConfig REQUIRED)
pkg_check_modules(CFITSIO REQUIRED IMPORTED_TARGET cfitsio)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
# SQLiteCpp's own CMake package would change every target's flags on the second configure, and so rebuild them all.
find_library(SQLITECPP_LIBRARY SQLiteCpp REQUIRED)
find_package(Boost REQUIRED CONFIG)
find_package(nanoflann REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)

# The code that samples pass through is fully optimised. The rest mostly waits for disks, sockets and other libraries,
# and compiles a third quicker with -O1.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set(light_folders "^(base/settings|base/sockets|results|live|batch)/")
set(hot_sources ${sources})
list(FILTER hot_sources EXCLUDE REGEX ${light_folders})
list(FILTER sources INCLUDE REGEX ${light_folders})

add_library(hodr_hot OBJECT ${hot_sources})
add_library(hodr_library STATIC ${sources})
# Lets the loops of fitting and cleaning vectorise.
target_compile_options(hodr_hot PRIVATE -fno-math-errno -fno-trapping-math)
target_compile_options(hodr_library PRIVATE $<$<CONFIG:Release>:-O1>)

foreach(target IN ITEMS hodr_hot hodr_library)
  compile_by_folder(${target})
  # What many folders use. None is hodr's own, since a change to it would recompile everything.
  target_precompile_headers(
    ${target} PRIVATE <algorithm> <array> <chrono> <cmath> <condition_variable> <deque> <filesystem> <fstream>
    <functional> <future> <map> <memory> <mutex> <numeric> <optional> <random> <ranges> <set> <span> <sstream> <thread>
    <variant> <vector> <spdlog/spdlog.h> <spdlog/fmt/ranges.h> <tbb/parallel_for.h> <tbb/task_arena.h>)
endforeach()
target_precompile_headers(hodr_library PRIVATE <nlohmann/json.hpp>)
target_sources(hodr_library PRIVATE $<TARGET_OBJECTS:hodr_hot>)

target_link_libraries(
  hodr_library PUBLIC hodr_kernels nlohmann_json::nlohmann_json spdlog::spdlog
  PRIVATE PkgConfig::CFITSIO Boost::headers nanoflann::nanoflann ${SQLITECPP_LIBRARY} PkgConfig::SQLITE
          tomlplusplus::tomlplusplus)

# What only one folder needs is declared in that folder.
file(GLOB needs CONFIGURE_DEPENDS */*/needs.cmake)
foreach(file IN LISTS needs)
  include(${file})
endforeach()
# Those files name hodr_library, whichever part their folder is in.
foreach(property IN ITEMS LINK_LIBRARIES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
  get_property(values TARGET hodr_library PROPERTY ${property})
  set_property(TARGET hodr_hot APPEND PROPERTY ${property} ${values})
endforeach()
