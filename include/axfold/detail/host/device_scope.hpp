// How the library's calls, and the folds that a caller compiles, reach a GPU.
#pragma once

#include <optional>

#include "axfold/detail/host/export.hpp"
#include "axfold/device.hpp"

namespace axfold::detail::gpu {

class Driver;

// While it lives, this thread is on the device. In CUDA it stays in its current context if that is
// on the device, and is otherwise in the primary context, which the runtime and the libraries built
// on it share. No other device is opened.
//
// The thread may also make calls that a graph capture, its own or another thread's, would forbid.
// That is sound because what those calls make (contexts, pools and kernels) outlives any graph.
class AXFOLD_API DeviceScope {
 public:
  explicit DeviceScope(Device device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  [[nodiscard]] const Driver& driver() const { return driver_; }

 private:
  const Driver& driver_;
  Device outer_;
  std::optional<int> entered_;
  int outer_capture_mode_ = 0;
};

}  // namespace axfold::detail::gpu
