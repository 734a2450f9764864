#pragma once

// HD_BOTH marks a function that both the CPU and the GPU run; HD_UNROLL a short loop of fixed length in one.
#ifdef __CUDACC__
#define HD_BOTH __host__ __device__ __forceinline__
#else
#define HD_BOTH __attribute__((always_inline)) inline
#endif

#ifdef __CUDA_ARCH__
#define HD_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HD_UNROLL
#else
#define HD_UNROLL _Pragma("GCC unroll 16")
#endif
