// CUDA or HIP as a program that calls axfold would use it, through a handle to the driver of its
// own.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

#include "../tested_gpu.hpp"
#include "gpu/driver/shared_library.hpp"

namespace axfold::test {

// HIP's function with the same parameters.
inline std::string in_hip(const std::string& symbol) {
  static const std::map<std::string, std::string> renamed{
      {"cuMemAlloc_v2", "hipMalloc"},
      {"cuMemAllocAsync", "hipMallocAsync"},
      {"cuMemAllocHost_v2", "hipMallocHost"},
      {"cuMemAllocManaged", "hipMallocManaged"},
      {"cuMemFree_v2", "hipFree"},
      {"cuMemFreeAsync", "hipFreeAsync"},
      {"cuMemFreeHost", "hipFreeHost"},
      {"cuStreamCreate", "hipStreamCreateWithFlags"}};
  if (renamed.contains(symbol)) return renamed.at(symbol);
  return symbol.starts_with("cu") ? "hip" + symbol.substr(2, symbol.find('_') - 2) : symbol;
}

inline detail::gpu::SharedLibrary open_driver() {
  using detail::gpu::SharedLibrary;
  if (!on_hip()) return SharedLibrary("libcuda.so.1");
  devices();  // The library knows where to look.
  return SharedLibrary(SharedLibrary::is_loaded("libamdhip64.so.7") ? "libamdhip64.so.7"
                                                                    : "libamdhip64.so.6");
}

// Calls a function of the driver. Each argument must have its parameter's exact width.
template <class... Arguments>
int try_cuda(const char* symbol, Arguments... arguments) {
  static const detail::gpu::SharedLibrary library = open_driver();
  int (*function)(Arguments...) = nullptr;
  library.bind(function, on_hip() ? in_hip(symbol).c_str() : symbol);
  return function(arguments...);
}

template <class... Arguments>
void cuda(const char* symbol, Arguments... arguments) {
  if (const int status = try_cuda(symbol, arguments...); status != 0) {
    throw std::runtime_error(detail::text(symbol, " failed with status ", status));
  }
}

// In HIP, the current device.
inline std::intptr_t current_context() {
  int device = 0;
  std::intptr_t context = 0;
  on_hip() ? cuda("hipGetDevice", &device) : cuda("cuCtxGetCurrent", &context);
  return context + device;
}

// Owns what the driver made, and gives it back with the named function.
class Owned {
 public:
  template <class... Arguments>
  Owned(const char* destroy, const char* create, Arguments... arguments) : destroy_(destroy) {
    cuda(create, &handle_, arguments...);
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): a driver without the function ends the test
  ~Owned() { try_cuda(destroy_, handle_); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  [[nodiscard]] void* get() const { return handle_; }

 private:
  const char* destroy_;
  void* handle_ = nullptr;
};

inline Owned device_memory(std::size_t bytes) { return {"cuMemFree_v2", "cuMemAlloc_v2", bytes}; }

// It does not wait for the default stream, so work put there by mistake is out of order.
inline Owned new_stream() { return {"cuStreamDestroy_v2", "cuStreamCreate", 1U}; }

class InContext {
 public:
  explicit InContext(int device = 0) {
    if (on_hip()) {
      cuda("hipGetDevice", &outer_device_);
      cuda("hipSetDevice", device);
      return;
    }
    int handle = 0;
    void* context = nullptr;
    cuda("cuInit", 0U);
    cuda("cuDeviceGet", &handle, device);
    cuda("cuDevicePrimaryCtxRetain", &context, handle);
    cuda("cuCtxPushCurrent_v2", context);
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): a driver without the function ends the test
  ~InContext() {
    void* context = nullptr;
    on_hip() ? try_cuda("hipSetDevice", outer_device_) : try_cuda("cuCtxPopCurrent_v2", &context);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  int outer_device_ = 0;
};

// Records what `calls` queues on the stream, in the strictest mode, and returns it ready to launch.
inline Owned capture(Stream stream, const std::function<void()>& calls) {
  constexpr int kGlobalMode = 0;
  cuda("cuStreamBeginCapture_v2", stream, kGlobalMode);
  void* graph = nullptr;
  try {
    calls();
  } catch (...) {
    if (try_cuda("cuStreamEndCapture", stream, &graph) == 0) try_cuda("cuGraphDestroy", graph);
    throw;
  }
  cuda("cuStreamEndCapture", stream, &graph);
  const auto destroy = [](void* recorded) { try_cuda("cuGraphDestroy", recorded); };
  const std::unique_ptr<void, decltype(destroy)> owner(graph, destroy);
  return {"cuGraphExecDestroy", "cuGraphInstantiateWithFlags", graph, 0ULL};
}

}  // namespace axfold::test
