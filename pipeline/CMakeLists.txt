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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hodr_library STATIC ${sources})
compile_by_folder(hodr_library)
target_link_libraries(
  hodr_library PUBLIC hodr_kernels spdlog::spdlog
  PRIVATE PkgConfig::CFITSIO Boost::headers nanoflann::nanoflann nlohmann_json::nlohmann_json ${SQLITECPP_LIBRARY}
          PkgConfig::SQLITE tomlplusplus::tomlplusplus)
# Lets the loops of fitting and cleaning vectorise.
target_compile_options(hodr_library PRIVATE -fno-math-errno -fno-trapping-math)

# What only one folder needs is declared in that folder.
file(GLOB needs CONFIGURE_DEPENDS */*/needs.cmake)
foreach(file IN LISTS needs)
  include(${file})
endforeach()
