// Starting each vendor's driver, and entering its devices.
#include <pthread.h>

#include <atomic>
#include <utility>

#include "base/environment.hpp"
#include "gpu/driver/driver.hpp"

namespace axfold::detail::gpu {
namespace {

template <auto kStart>
class Vendor {
 public:
  static const Driver& driver(const char* name) {
    if (forked) {
      fail(Error::Kind::device, name, " cannot be used in a process forked after it started; ",
           kForkRemedy);
    }
    const Vendor& vendor = instance();
    if (!vendor.driver_) fail(Error::Kind::device, vendor.problem_);
    return *vendor.driver_;
  }

  static int count_cards() {
    return forked || !instance().driver_ ? 0 : static_cast<int>(instance().driver_->cards().size());
  }

 private:
  // Never destroyed, because arrays with static storage are freed while the process exits.
  static const Vendor& instance() {
    static const auto* const vendor = new Vendor;
    return *vendor;
  }

  Vendor() {
    pthread_atfork(nullptr, nullptr, [] { forked = started.load(); });
    started = true;
    try {
      driver_ = kStart();
    } catch (const Error& error) {
      started = false;
      problem_ = error.what();
      debug_log(problem_);
    }
  }

  static inline std::atomic<bool> started = false;
  static inline std::atomic<bool> forked = false;

  std::unique_ptr<Driver> driver_;  // null if it did not start, for the reason in problem_
  std::string problem_;
};

using Nvidia = Vendor<cuda::start_driver>;
using Amd = Vendor<hip::start_driver>;

// That of this thread's innermost DeviceScope.
constinit thread_local Device entered_device = Device::cpu();

}  // namespace

const Driver& driver_of(Device device) {
  return device.kind == Device::Kind::hip ? Amd::driver("HIP") : Nvidia::driver("CUDA");
}

int device_count(Device::Kind kind) {
  return kind == Device::Kind::hip ? Amd::count_cards() : Nvidia::count_cards();
}

const Card& card(Device device) {
  const std::vector<Card>& cards = driver_of(device).cards();
  if (device.index < 0 || device.index >= std::ssize(cards)) {
    fail(Error::Kind::device, "there is no device ", device, "; expected an index below ",
         cards.size(), ", the number of GPUs that ",
         device.kind == Device::Kind::hip ? "HIP" : "CUDA",
         "_VISIBLE_DEVICES lets this process see");
  }
  return cards[static_cast<std::size_t>(device.index)];
}

DeviceScope::DeviceScope(Device device) : driver_(driver_of(device)), outer_(entered_device) {
  if (outer_ == device) return;
  card(device);
  entered_ = driver_.enter(device.index);
  outer_capture_mode_ = driver_.exchange_capture_mode(abi::kRelaxedCapture);
  entered_device = device;
}

DeviceScope::~DeviceScope() {
  if (std::exchange(entered_device, outer_) == outer_) return;
  driver_.exchange_capture_mode(outer_capture_mode_);
  if (entered_) driver_.leave(*entered_);
}

void synchronize(Device device, Stream stream) {
  const DeviceScope scope(device);
  const Driver& driver = scope.driver();
  driver.check(driver.calls.synchronize(stream), "finish the work on ", device);
}

}  // namespace axfold::detail::gpu
