// Counters that a kernel finds zero, and leaves so.
#pragma once

#include <cstddef>

#include "axfold/detail/gpu/portability.hpp"
#include "axfold/detail/nvcc/vendor.cuh"

// The null stream means what each source file's flags say, while the functions below may come from
// any file. So their callers spell it out.
#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
#define AXFOLD_DEFAULT_STREAM hipStreamPerThread
#elif defined(__HIP__) || defined(__CUDA_ARCH__)
#define AXFOLD_DEFAULT_STREAM nullptr
#elif defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define AXFOLD_DEFAULT_STREAM cudaStreamPerThread
#else
#define AXFOLD_DEFAULT_STREAM cudaStreamLegacy
#endif

namespace axfold::detail::gpu {

// To clear counters takes as long as a small call. So a program's first streams each have some in
// its static memory, which their kernels use in turn.
inline constexpr int kStreamsWithZeros = 128;

template <int kBytes>
__device__ uint64 kept_zeros[kStreamsWithZeros * kBytes / sizeof(uint64)];

// Null under capture, since a graph may run on any stream. Only CUDA's host knows their ids.
template <int kBytes>
AXFOLD_LAUNCHER char* zeros_kept_for([[maybe_unused]] GpuStream stream) {
#if !defined(__HIP__)
  // The pass for the device must see this too, or it makes no such variable.
  [[maybe_unused]] auto& kept = kept_zeros<kBytes>;
#endif
#if !defined(__HIP__) && !defined(__CUDA_ARCH__)
  cudaStreamCaptureStatus capture{};
  unsigned long long id = 0;
  void* all = nullptr;
  if (cudaStreamIsCapturing(stream, &capture) == kSuccess &&
      capture == cudaStreamCaptureStatusNone && cudaStreamGetId(stream, &id) == kSuccess &&
      id < kStreamsWithZeros && cudaGetSymbolAddress(&all, kept) == kSuccess) {
    return static_cast<char*>(all) + id * kBytes;
  }
#endif
  return nullptr;
}

// Points `zeros` at those that the stream keeps, if kKeptBytes suffice, or else clears it.
template <int kKeptBytes>
AXFOLD_LAUNCHER GpuStatus provide_zeros(char*& zeros, int64 bytes, GpuStream stream) {
  if (bytes == 0) return kSuccess;
  char* const kept = bytes <= kKeptBytes ? zeros_kept_for<kKeptBytes>(stream) : nullptr;
  if (kept == nullptr)
    return AXFOLD_VENDOR(MemsetAsync)(zeros, 0, static_cast<std::size_t>(bytes), stream);
  zeros = kept;
  return kSuccess;
}

}  // namespace axfold::detail::gpu
