// The parts of cuda.h and nvrtc.h that axfold uses.
#pragma once

#include "gpu/driver/abi.hpp"

namespace axfold::detail::gpu::cuda {

using namespace abi;

inline constexpr int kWarpSize = 10;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kMostSharedBytes = 97;

inline constexpr int kKernelSharedLimit = 8;

inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerOnDevice = 3;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDeviceOrdinal = 9;

inline constexpr std::uintptr_t kLaunchEnd = 0;

inline constexpr int kClusterDimensions = 4;
inline constexpr int kEarlyStart = 6;  // lets a kernel start while the one before it ends

struct alignas(8) LaunchAttribute {
  int attribute;
  int padding;
  std::array<int, 16> value;
};

struct LaunchConfiguration {
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// F(name after "cu", suffix of the exported symbol, parameters...)
#define AXFOLD_CUDA_FUNCTIONS(F)                                                             \
  F(Init, , unsigned)                                                                        \
  F(DriverGetVersion, , int*)                                                                \
  F(GetErrorName, , Status, const char**)                                                    \
  F(GetErrorString, , Status, const char**)                                                  \
  F(DeviceGetCount, , int*)                                                                  \
  F(DeviceGet, , int*, int)                                                                  \
  F(DeviceGetName, , char*, int, int)                                                        \
  F(DeviceGetAttribute, , int*, int, int)                                                    \
  F(DevicePrimaryCtxRetain, , Handle*, int)                                                  \
  F(CtxGetCurrent, , Handle*)                                                                \
  F(CtxGetDevice, , int*)                                                                    \
  F(CtxPushCurrent, _v2, Handle)                                                             \
  F(CtxPopCurrent, _v2, Handle*)                                                             \
  F(ThreadExchangeStreamCaptureMode, , int*)                                                 \
  F(StreamGetId, , Handle, unsigned long long*)                                              \
  F(StreamIsCapturing, , Handle, int*)                                                       \
  F(StreamSynchronize, , Handle)                                                             \
  F(PointerGetAttributes, , unsigned, int*, void**, const void*)                             \
  F(MemPoolCreate, , Handle*, const PoolProperties*)                                         \
  F(MemPoolSetAttribute, , Handle, int, void*)                                               \
  F(MemPoolTrimTo, , Handle, std::size_t)                                                    \
  F(MemAllocFromPoolAsync, , void**, std::size_t, Handle, Handle)                            \
  F(MemFreeAsync, , void*, Handle)                                                           \
  F(MemsetD8Async, , void*, unsigned char, std::size_t, Handle)                              \
  F(MemcpyAsync, , void*, const void*, std::size_t, Handle)                                  \
  F(LibraryLoadData, , Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned) \
  F(LibraryGetKernel, , Handle*, Handle, const char*)                                        \
  F(KernelGetFunction, , Handle*, Handle)                                                    \
  F(KernelSetAttribute, , int, int, Handle, int)                                             \
  F(LaunchKernelEx, , const LaunchConfiguration*, Handle, void**, void**)

// F(name after "nvrtc", parameters...)
#define AXFOLD_NVRTC_FUNCTIONS(F)                                                                  \
  F(Version, int*, int*)                                                                           \
  F(GetNumSupportedArchs, int*)                                                                    \
  F(GetSupportedArchs, int*)                                                                       \
  F(CreateProgram, Handle*, const char*, const char*, int, const char* const*, const char* const*) \
  F(DestroyProgram, Handle*)                                                                       \
  F(CompileProgram, Handle, int, const char* const*)                                               \
  F(GetProgramLogSize, Handle, std::size_t*)                                                       \
  F(GetProgramLog, Handle, char*)                                                                  \
  F(GetCUBINSize, Handle, std::size_t*)                                                            \
  F(GetCUBIN, Handle, char*)                                                                       \
  F(GetPTXSize, Handle, std::size_t*)                                                              \
  F(GetPTX, Handle, char*)

struct Api {
#define AXFOLD_DECLARE(name, suffix, ...) Status (*name)(__VA_ARGS__) = nullptr;
  AXFOLD_CUDA_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE
};

struct Nvrtc {
#define AXFOLD_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  AXFOLD_NVRTC_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE
};

}  // namespace axfold::detail::gpu::cuda
