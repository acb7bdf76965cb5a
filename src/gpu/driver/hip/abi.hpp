// The parts of hip_runtime_api.h and hiprtc.h that axfold uses.
#pragma once

#include "gpu/driver/abi.hpp"

namespace axfold::detail::gpu::hip {

using namespace abi;

inline constexpr Status kInvalidValue = 1;
inline constexpr std::uintptr_t kLaunchEnd = 3;
inline constexpr int kCopyAnywhere = 4;

// As the function without a revision in its name fills it, in every release.
struct alignas(8) DeviceProperties {
  std::array<char, 256> name;
  std::array<int, 5> unused_1;
  int warp_size;
  std::array<int, 14> unused_2;
  int multiprocessors;
  std::array<int, 14> unused_3;
  std::array<char, 256> target;
  std::array<int, 35> unused_4;
};

struct PointerAttributes {
  unsigned type;
  int device;
  void* on_device;
  void* on_host;
  int is_managed;
  unsigned flags;
};

// F(name after "hip", result, parameters...)
#define AXFOLD_HIP_FUNCTIONS(F)                                                           \
  F(Init, Status, unsigned)                                                               \
  F(RuntimeGetVersion, Status, int*)                                                      \
  F(GetLastError, Status, void)                                                           \
  F(GetErrorName, const char*, Status)                                                    \
  F(GetErrorString, const char*, Status)                                                  \
  F(GetDeviceCount, Status, int*)                                                         \
  F(GetDeviceProperties, Status, DeviceProperties*, int)                                  \
  F(GetDevice, Status, int*)                                                              \
  F(SetDevice, Status, int)                                                               \
  F(ThreadExchangeStreamCaptureMode, Status, int*)                                        \
  F(StreamIsCapturing, Status, Handle, int*)                                              \
  F(StreamSynchronize, Status, Handle)                                                    \
  F(PointerGetAttributes, Status, PointerAttributes*, const void*)                        \
  F(MemPoolCreate, Status, Handle*, const PoolProperties*)                                \
  F(MemPoolSetAttribute, Status, Handle, int, void*)                                      \
  F(MemPoolTrimTo, Status, Handle, std::size_t)                                           \
  F(MallocFromPoolAsync, Status, void**, std::size_t, Handle, Handle)                     \
  F(FreeAsync, Status, void*, Handle)                                                     \
  F(MemsetD8Async, Status, void*, unsigned char, std::size_t, Handle)                     \
  F(MemcpyAsync, Status, void*, const void*, std::size_t, int, Handle)                    \
  F(ModuleLoadData, Status, Handle*, const void*)                                         \
  F(ModuleGetFunction, Status, Handle*, Handle, const char*)                              \
  F(ModuleLaunchKernel, Status, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, Handle, void**, void**)

// F(name after "hiprtc", parameters...)
#define AXFOLD_HIPRTC_FUNCTIONS(F)                                                                 \
  F(CreateProgram, Handle*, const char*, const char*, int, const char* const*, const char* const*) \
  F(DestroyProgram, Handle*)                                                                       \
  F(CompileProgram, Handle, int, const char* const*)                                               \
  F(GetProgramLogSize, Handle, std::size_t*)                                                       \
  F(GetProgramLog, Handle, char*)                                                                  \
  F(GetCodeSize, Handle, std::size_t*)                                                             \
  F(GetCode, Handle, char*)

struct Api {
#define AXFOLD_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  AXFOLD_HIP_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE
};

struct Hiprtc {
#define AXFOLD_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  AXFOLD_HIPRTC_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE
};

}  // namespace axfold::detail::gpu::hip
