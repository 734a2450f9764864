#pragma once

// Marks a function that both the CPU and the GPU run.
#ifdef __CUDACC__
#define HD_BOTH __host__ __device__ __forceinline__
#else
#define HD_BOTH [[gnu::always_inline]] inline
#endif
