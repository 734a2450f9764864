// HD_BOTH marks a function that both the CPU and the GPU run, HD_SLOW such a one that is seldom called, and HD_INLINE
// a lambda that must be inlined.
// HD_UNROLL marks a short loop of fixed length.
#pragma once

#ifdef __CUDACC__
#define HD_BOTH __host__ __device__ __forceinline__
#define HD_SLOW __host__ __device__ __noinline__ inline
#define HD_INLINE
#else
#define HD_BOTH __attribute__((always_inline)) inline
#define HD_SLOW __attribute__((noinline)) inline
#define HD_INLINE __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define HD_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HD_UNROLL
#else
#define HD_UNROLL _Pragma("GCC unroll 16")
#endif
