find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nanoflann REQUIRED)
find_package(TBB REQUIRED)

file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
add_library(hodr_kernels STATIC ${cpu_sources})
target_include_directories(hodr_kernels PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(hodr_kernels PUBLIC TBB::tbb PRIVATE fmt::fmt hwy::hwy nanoflann::nanoflann)
# Both devices round alike only if neither fuses a multiplication with an addition unasked.
target_compile_options(hodr_kernels PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
# These instruction sets add nothing that the kernels use, and each would compile them once more.
target_compile_definitions(
  hodr_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")

if(HODR_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
  add_library(hodr_cuda STATIC ${cuda_sources})
  set_source_files_properties(cuda/executor.cu cuda/group.cu cuda/group_twins.cu PROPERTIES UNITY_GROUP group)
  set_target_properties(hodr_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(hodr_cuda PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(hodr_cuda PRIVATE --extended-lambda --expt-relaxed-constexpr --fmad=false)
  target_link_libraries(hodr_cuda PUBLIC CUDA::cudart_static)
  target_link_libraries(hodr_kernels PUBLIC hodr_cuda)
  target_compile_definitions(hodr_kernels PUBLIC HODR_WITH_CUDA)
endif()
