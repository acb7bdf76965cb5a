// The runtime library of whichever compiles this file: CUDA's for nvcc, or HIP's for hipcc.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>

#define AXFOLD_VENDOR(name) hip##name
#else
#include <cuda_runtime.h>

#define AXFOLD_VENDOR(name) cuda##name
#endif

// CUDA's device code can launch kernels if it is relocatable.
#if defined(__CUDACC_RDC__)
#define AXFOLD_LAUNCHER __host__ __device__
#else
#define AXFOLD_LAUNCHER __host__
#endif

namespace axfold {

// cudaError_t and cudaStream_t, or hipError_t and hipStream_t.
using GpuStatus = AXFOLD_VENDOR(Error_t);
using GpuStream = AXFOLD_VENDOR(Stream_t);

namespace detail::gpu {

inline constexpr GpuStatus kSuccess = AXFOLD_VENDOR(Success);
inline constexpr GpuStatus kInvalidValue = AXFOLD_VENDOR(ErrorInvalidValue);

// One binary may run on wavefronts of both widths, so those of 64 lanes serve as two warps.
inline constexpr int kWarpSize = 32;

#if defined(__HIP__)
inline constexpr const char* kVendor = "HIP";
inline constexpr auto kMultiprocessorCount = hipDeviceAttributeMultiprocessorCount;
// A grid has fewer than 2^32 threads.
inline constexpr int kGridBits = 24;
#else
inline constexpr const char* kVendor = "CUDA";
inline constexpr auto kMultiprocessorCount = cudaDevAttrMultiProcessorCount;
inline constexpr int kGridBits = 31;
#endif

// Whatever the compiler's flags have made of the null stream.
inline GpuStream legacy_stream() {
#if !defined(__HIP__)
  return cudaStreamLegacy;
#elif defined(HIP_API_PER_THREAD_DEFAULT_STREAM) && defined(hipStreamLegacy)
  return hipStreamLegacy;
#else
  return nullptr;
#endif
}

}  // namespace detail::gpu
}  // namespace axfold
