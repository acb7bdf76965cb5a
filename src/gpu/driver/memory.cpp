// Device memory: the pool, copies, and who owns a pointer.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "base/environment.hpp"
#include "gpu/driver/driver.hpp"

namespace axfold::detail::gpu {
namespace {

// What an idle pool keeps. NVIDIA's driver grows pools 32 MiB at a time; with nothing kept, the
// first call after each wait would map memory anew.
constexpr std::uint64_t kKeptBytes = std::uint64_t{64} << 20;
constexpr std::size_t kStagedBytes = std::size_t{4} << 20;

// One vendor's. The pools are axfold's own, so that their settings affect no other library. Each
// member but `captured_owner` needs a DeviceScope.
class Allocator {
 public:
  // They outlive arrays with static storage.
  static Allocator& of(Device device) {
    if (device.kind == Device::Kind::hip) {
      static auto* const amd = new Allocator(driver_of(device));
      return *amd;
    }
    static auto* const nvidia = new Allocator(driver_of(device));
    return *nvidia;
  }

  void* allocate(Device device, std::size_t bytes, Stream stream) {
    Handle pool = pool_of(device);
    const bool capturing = driver_.is_capturing(stream);
    if (!capturing) free_postponed(device, stream);
    void* data = nullptr;
    const Status status = driver_.calls.allocate(&data, bytes, pool, stream);
    // A failed request may leave the pool holding all that it could get.
    if (status == abi::kOutOfMemory && !capturing) driver_.calls.trim_pool(pool, 0);
    driver_.check(status, "allocate ", bytes, " bytes on ", device);
    if (capturing) {
      const std::scoped_lock lock(mutex_);
      captured_[address_of(data)] = {device, bytes};
    }
    return data;
  }

  void free(Device device, void* data, Stream stream) {
    const bool capturing = driver_.is_capturing(stream);
    {
      const std::scoped_lock lock(mutex_);
      const bool from_graph = captured_.erase(address_of(data)) > 0;
      // A graph can free only what a graph allocated.
      if (capturing && !from_graph) {
        postponed_.emplace(Queue{device.index, stream}, data);
        return;
      }
    }
    driver_.check(driver_.calls.free(data, stream), "free memory on ", device);
  }

  // Memory allocated under capture has an address, but nothing behind it until the graph runs.
  std::optional<Device> captured_owner(const void* data) {
    const std::scoped_lock lock(mutex_);
    const auto after = captured_.upper_bound(address_of(data));
    if (after == captured_.begin()) return std::nullopt;
    const auto& [start, block] = *std::prev(after);
    if (address_of(data) - start >= block.bytes) return std::nullopt;
    return block.device;
  }

 private:
  struct Block {
    Device device;
    std::size_t bytes;
  };
  using Queue = std::pair<int, Stream>;

  explicit Allocator(const Driver& driver) : driver_(driver) {}

  static std::uintptr_t address_of(const void* data) {
    return reinterpret_cast<std::uintptr_t>(data);
  }

  Handle pool_of(Device device) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = pools_.find(device.index); found != pools_.end()) return found->second;
    const abi::PoolProperties properties{.device = device.index};
    Handle pool = nullptr;
    const Status status = driver_.calls.create_pool(&pool, &properties);
    if (status == abi::kNotSupported) {
      fail(Error::Kind::device, device,
           " has no stream-ordered memory pools; supply the output and a workspace");
    }
    driver_.check(status, "make a memory pool on ", device);
    std::uint64_t kept = kKeptBytes;
    driver_.check(driver_.calls.set_pool_attribute(pool, abi::kPoolReleaseThreshold, &kept),
                  "set up the memory pool on ", device);
    return pools_[device.index] = pool;
  }

  // Only a stream that a caller has just passed in is known to exist still.
  void free_postponed(Device device, Stream stream) {
    const std::scoped_lock lock(mutex_);
    while (const auto node = postponed_.extract({device.index, stream})) {
      driver_.check(driver_.calls.free(node.mapped(), stream), "free memory on ", device);
    }
  }

  const Driver& driver_;
  std::mutex mutex_;
  std::map<int, Handle> pools_;
  std::map<std::uintptr_t, Block> captured_;
  std::multimap<Queue, void*> postponed_;
};

// The system refuses to send a byte that it cannot read, where a load would crash.
bool is_hidden_from_cpu(const void* data) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(Error::Kind::device, "could not open a pipe, to check the address ", data, ": ",
         std::generic_category().message(errno));
  }
  const bool is_hidden = write(ends[1], data, 1) < 0 && errno == EFAULT;
  for (const int end : ends) close(end);
  return is_hidden;
}

}  // namespace

void check_accessible(Place place, const void* data, std::string_view role) {
  const Device device = place.device;
  const DeviceScope scope(device);
  Location found;
  const Status status = scope.driver().locate(data, found);
  if (found.is_managed || (found.type == abi::kDeviceMemory && found.device == device.index) ||
      (found.type == abi::kHostMemory && found.on_device == data)) {
    return;
  }

  std::optional<Device> owner = Allocator::of(device).captured_owner(data);
  if (owner == device) return;
  // What the caller allocated under capture is as unknown to the driver as pageable memory is.
  if (!owner && found.type == 0 && scope.driver().is_capturing(place.stream) &&
      is_hidden_from_cpu(data)) {
    return;
  }
  scope.driver().check(status, "find the owner of ", role);
  if (found.type == abi::kDeviceMemory) owner = {device.kind, found.device};
  const std::string where = owner ? text("the memory of ", *owner)
                            : found.type == abi::kHostMemory
                                ? "pinned CPU memory that the GPU does not map at that address"
                                : "CPU memory, or has been freed";
  fail(Error::Kind::value, role, " at ", data, " is in ", where, "; expected memory that ", device,
       " can use");
}

Buffer::Buffer(Device device, std::size_t bytes, Stream stream) : device_(device), stream_(stream) {
  const DeviceScope scope(device);
  if (bytes > 0) data_ = Allocator::of(device).allocate(device, bytes, stream);
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  try {
    const DeviceScope scope(device_);
    Allocator::of(device_).free(device_, data_, stream_);
  } catch (const std::exception& error) {
    // After a fork, a fault or the driver's shutdown, the memory has gone with its context.
    debug_log(error.what());
  }
}

bool is_being_captured(Device device, Stream stream) {
  return DeviceScope(device).driver().is_capturing(stream);
}

void fill_with_zeros(Device device, void* data, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const DeviceScope scope(device);
  const Driver& driver = scope.driver();
  driver.check(driver.calls.fill(data, 0, bytes, stream), "clear ", bytes, " bytes on ", device);
}

void copy_and_wait(Device device, void* to, const void* from, std::size_t bytes, Stream stream) {
  const DeviceScope scope(device);
  const Driver& driver = scope.driver();
  if (driver.is_capturing(stream)) {
    fail(Error::Kind::device, "cannot wait for a copy on ", device,
         " while its stream is being captured; copy before the capture or after it");
  }
  if (bytes > 0) {
    driver.check(driver.copy(to, from, bytes, stream), "copy ", bytes, " bytes to or from ",
                 device);
  }
  gpu::synchronize(device, stream);
}

void copy_between(Place destination, void* to, Place source, const void* from, std::size_t bytes) {
  if (destination.device == Device::cpu()) {
    if (source.device != Device::cpu())
      return copy_and_wait(source.device, to, from, bytes, source.stream);
    std::memcpy(to, from, bytes);
  } else if (source.device == Device::cpu() || source.device == destination.device) {
    if (source.device != Device::cpu() && source != destination)
      gpu::synchronize(source.device, source.stream);
    copy_and_wait(destination.device, to, from, bytes, destination.stream);
  } else {
    // Memory from a pool is out of another GPU's reach.
    std::vector<std::byte> staged(std::min(bytes, kStagedBytes));
    for (std::size_t done = 0; done < bytes; done += staged.size()) {
      const std::size_t part = std::min(staged.size(), bytes - done);
      copy_between({}, staged.data(), source, static_cast<const std::byte*>(from) + done, part);
      copy_between(destination, static_cast<std::byte*>(to) + done, {}, staged.data(), part);
    }
  }
}

}  // namespace axfold::detail::gpu
