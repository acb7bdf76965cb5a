// The CUDA driver and its devices' contexts.
#pragma once

#include <string>

#include "base/fail.hpp"
#include "gpu/cuda/abi.hpp"

namespace axfold::detail::gpu::cuda {

// Loads it on first use. Throws if there is none, or if this process cannot use it.
const Driver& driver();

// 13 for a driver of CUDA 13.1.
int driver_major_version();

std::string describe(Status status);

// `action` completes "could not".
template <class... Parts>
void check(Status status, const Parts&... action) {
  if (status == kSuccess) return;
  fail(status == kOutOfMemory ? Error::Kind::memory : Error::Kind::device, "could not ", action...,
       ": ", describe(status));
}

// While it lives, this thread is in the device's primary context, which the CUDA runtime and the
// libraries built on it share. The thread may also make calls that a graph capture, its own or
// another thread's, would forbid. That is sound because what those calls make (contexts, pools and
// modules) outlives any graph.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  class RelaxedCapture {
   public:
    explicit RelaxedCapture(const Driver& api) : api_(api) { exchange(); }
    ~RelaxedCapture() { exchange(); }
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

   private:
    void exchange() { api_.ThreadExchangeStreamCaptureMode(&mode_); }

    const Driver& api_;
    int mode_ = kRelaxedCapture;
  };

  const Driver& api_;
  RelaxedCapture relaxed_;
  bool pushed_ = false;
};

// Also true of the legacy default stream while a stream that it would wait for is being captured.
// Needs a DeviceScope.
bool is_capturing(Stream stream);

}  // namespace axfold::detail::gpu::cuda
