// What the rest of this directory needs from a vendor. cuda/ and hip/ each provide it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "gpu/driver/abi.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::detail::gpu {

// Where memory lies.
struct Location {
  unsigned type = 0;  // abi::kHostMemory if pinned, or abi::kDeviceMemory
  int device = -1;
  bool is_managed = false;
  const void* on_device = nullptr;
};

// A kernel's parameter, in the form that both vendors' launches take.
class LaunchArguments {
 public:
  LaunchArguments(std::span<const std::byte> bytes, std::uintptr_t end)
      : size_(bytes.size()),
        list_{tag(abi::kLaunchArguments), const_cast<std::byte*>(bytes.data()),
              tag(abi::kLaunchArgumentsSize), &size_, tag(end)} {}
  LaunchArguments(const LaunchArguments&) = delete;
  LaunchArguments& operator=(const LaunchArguments&) = delete;

  void** list() { return list_.data(); }

 private:
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the vendors' tags are integers in pointers
  static void* tag(std::uintptr_t number) { return reinterpret_cast<void*>(number); }

  std::size_t size_;
  std::array<void*, 5> list_;
};

class Driver {
 public:
  // Both vendors have these, with the same parameters and meaning.
  struct Calls {
    Status (*exchange_capture_mode)(int* mode);
    Status (*capture_status)(Stream, int* status);
    Status (*synchronize)(Stream);
    Status (*create_pool)(Handle* pool, const abi::PoolProperties*);
    Status (*set_pool_attribute)(Handle pool, int attribute, void* value);
    Status (*trim_pool)(Handle pool, std::size_t kept_bytes);
    Status (*allocate)(void** data, std::size_t bytes, Handle pool, Stream);
    Status (*free)(void* data, Stream);
    Status (*fill)(void* data, unsigned char value, std::size_t bytes, Stream);
  };

  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  const Calls calls;

  [[nodiscard]] const std::vector<Card>& cards() const { return cards_; }
  [[nodiscard]] virtual std::string describe(Status status) const = 0;

  // Makes a device this thread's own. If that changed anything, it returns what `leave` needs.
  [[nodiscard]] virtual std::optional<int> enter(int index) const = 0;
  virtual void leave(int entered) const = 0;

  // With a source, this names a kernel in the disk cache. It loads no compiler, which takes longer
  // than all the rest of a cached call.
  [[nodiscard]] virtual std::string cache_key(const Card& card) const = 0;
  [[nodiscard]] virtual std::string compile(const Card& card, const std::string& source,
                                            const std::string& label) const = 0;

  // The rest, and `calls`, need a DeviceScope.

  // The image outlives the function.
  virtual Status load(const char* image, const char* name, int index, Handle& function) const = 0;
  virtual Status locate(const void* data, Location& location) const = 0;
  virtual Status copy(void* to, const void* from, std::size_t bytes, Stream stream) const = 0;
  virtual Status launch(Handle function, const Card& card, const Grid& grid,
                        std::span<const std::byte> arguments, Stream stream) const = 0;

  // A number that no other stream has or will have, if the vendor gives one.
  [[nodiscard]] virtual std::optional<std::uint64_t> identify(Stream stream) const = 0;

  // Also true of the legacy default stream while a stream that it would wait for is being captured.
  [[nodiscard]] bool is_capturing(Stream stream) const {
    int state = abi::kNotCapturing;
    const Status status = calls.capture_status(stream, &state);
    return status == abi::kImplicitCapture || state != abi::kNotCapturing;
  }

  // Returns the thread's earlier mode.
  int exchange_capture_mode(int mode) const {
    calls.exchange_capture_mode(&mode);
    return mode;
  }

  // `action` completes "could not".
  template <class... Parts>
  void check(Status status, const Parts&... action) const {
    if (status == abi::kSuccess) return;
    fail(status == abi::kOutOfMemory ? Error::Kind::memory : Error::Kind::device, "could not ",
         action..., ": ", describe(status));
  }

 protected:
  explicit Driver(const Calls& given) : calls(given) {}

  std::vector<Card> cards_;
};

inline constexpr const char* kForkRemedy =
    "start child processes with exec (in Python, the 'spawn' or 'forkserver' method), or fork "
    "before the first use of the GPU";

// Each loads its vendor's library and finds the cards, or throws.
namespace cuda {
std::unique_ptr<Driver> start_driver();
}
namespace hip {
std::unique_ptr<Driver> start_driver();
}

// Starts it on first use. Throws if there is none, or if this process cannot use it.
const Driver& driver_of(Device device);

}  // namespace axfold::detail::gpu
