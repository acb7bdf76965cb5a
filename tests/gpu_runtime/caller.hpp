// CUDA as a program that calls axfold would use it, through a handle to the driver of its own.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "axfold/device.hpp"
#include "gpu/shared_library.hpp"

namespace axfold::test {

// Calls a function of the driver. Each argument must have its parameter's exact width.
template <class... Arguments>
int try_cuda(const char* symbol, Arguments... arguments) {
  static const detail::gpu::SharedLibrary library("libcuda.so.1");
  int (*function)(Arguments...) = nullptr;
  library.bind(function, symbol);
  return function(arguments...);
}

template <class... Arguments>
void cuda(const char* symbol, Arguments... arguments) {
  if (const int status = try_cuda(symbol, arguments...); status != 0) {
    throw std::runtime_error(detail::text(symbol, " failed with status ", status));
  }
}

inline void* current_context() {
  void* context = nullptr;
  cuda("cuCtxGetCurrent", &context);
  return context;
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
    try_cuda("cuCtxPopCurrent_v2", &context);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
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
