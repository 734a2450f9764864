cmake_minimum_required(VERSION 3.25)
file(STRINGS hd/version.hpp version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hodr VERSION ${version} LANGUAGES C CXX)

option(HODR_CUDA "Build the GPU paths" ON)
option(HODR_PYTHON "Build the Python package" ON)
option(HODR_TESTS "Build the tests" ON)
option(HODR_CCACHE "Compile through ccache 4.8 or later" OFF)
set(HODR_SANITIZE OFF CACHE STRING "Build the host code with ASan and UBSan (ON), or with TSan (thread)")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# -Wpsabi is about how a call would pass a vector, and those of kernels/tile.hpp go only to inlined functions.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-subobject-linkage;-Wno-psabi>")

if(HODR_CCACHE)
  # With these it keeps precompiled headers, and knows its work again in another checkout or build folder.
  set(CMAKE_CXX_COMPILER_LAUNCHER ccache base_dir=${PROJECT_SOURCE_DIR} sloppiness=pch_defines,time_macros)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # it cannot tell that from the name c++
    list(APPEND CMAKE_CXX_COMPILER_LAUNCHER compiler_type=gcc)
  endif()
endif()

if(HODR_SANITIZE)
  if(HODR_SANITIZE STREQUAL "thread")
    set(sanitizers -fsanitize=thread -Wno-tsan) # the warning is about fences in oneTBB's and Asio's headers
  elseif(HODR_SANITIZE MATCHES "^(ON|on|1|address)$")
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  else()
    message(FATAL_ERROR "HODR_SANITIZE is '${HODR_SANITIZE}'. Use ON (ASan and UBSan), thread (TSan) or OFF.")
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-fno-omit-frame-pointer;-g1>")
  add_link_options(${sanitizers})
endif()

if(HODR_CUDA)
  # A GPU runs the code of any lower number in its own major version, so these serve every PC and server GPU from
  # sm_70 to sm_120. The driver compiles the last one's PTX for later GPUs.
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 70-real 80-real 90-real 100-real 120)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  find_package(CUDAToolkit 12.9 REQUIRED)
  # Leave --compress-mode alone: its other methods need driver 550.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;-Wno-deprecated-gpu-targets>")
endif()

# Compiles the files of each folder as one, so that the headers and templates which they share are worked through once.
# Names in their unnamed namespaces must therefore differ. A file with compiler flags of its own stays apart.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

# For programs: compiles as hodr_library does, with light optimisation and from its precompiled headers.
function(compile_like_library target)
  compile_by_folder(${target})
  target_compile_options(${target} PRIVATE -fPIC $<TARGET_PROPERTY:hodr_library,COMPILE_OPTIONS>)
  target_precompile_headers(${target} REUSE_FROM hodr_library)
  target_link_libraries(${target} PRIVATE hodr_library)
endfunction()

include(GNUInstallDirs)
# A bundle installs only this component. The others are `library`, and `python` and `wheel`, which must be asked for.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
add_subdirectory(kernels)
add_subdirectory(pipeline)
add_subdirectory(tools)
add_subdirectory(packaging)
if(HODR_PYTHON AND NOT HODR_SANITIZE) # Python cannot load a sanitized library
  add_subdirectory(tools/python)
endif()
if(HODR_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()

install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/hodr/config)
install(FILES README.md LICENSE CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
