// A GPU's driver and compiler, loaded on first use. Every function is safe to call from any thread,
// leaves that thread's current context or device as it found it, and throws Error on failure.
// Each opens a DeviceScope, which is free inside the caller's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "axfold/detail/host/device_scope.hpp"
#include "axfold/detail/host/place.hpp"
#include "axfold/device.hpp"
#include "base/fail.hpp"

namespace axfold::detail::gpu {

struct Card {
  std::string name;
  int architecture = 0;  // NVIDIA's: 90 for compute capability 9.0
  std::string target{};  // AMD's: "gfx90a:xnack-"
  int warp_size;
  int multiprocessors;
  int shared_bytes;        // the most that a block is given
  int grid_bits;           // a launch has fewer than 2^grid_bits blocks
  int cluster_blocks = 1;  // the most that can run as one cluster
};

// 0 where there is no driver, or this process was forked after the driver started.
int device_count(Device::Kind kind);

const Card& card(Device device);

// Throws unless one launch on `device` can have this many blocks, which `subject` needs.
template <class... Parts>
void require_a_grid(Device device, std::int64_t blocks, const Parts&... subject) {
  const int bits = card(device).grid_bits;
  if (blocks >> bits == 0) return;
  fail(Error::Kind::value, subject..., " need ", blocks, " GPU blocks; expected fewer than 2^",
       bits, ", so reduce the array in parts");
}

// Throws unless kernels queued at `place` can use `data`; `role` names it.
void check_accessible(Place place, const void* data, std::string_view role);

// Memory from a stream-ordered pool, aligned to 256 bytes and freed in the same stream's order.
// It can be made and destroyed under graph capture.
class Buffer {
 public:
  Buffer(Device device, std::size_t bytes, Stream stream);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Null for no bytes.
  [[nodiscard]] void* data() const { return data_; }

 private:
  Device device_;
  Stream stream_;
  void* data_ = nullptr;
};

// Memory that the calls on one stream use in turn: kCounterBytes that are zero, and that each
// kernel must leave so, then `bytes` more. No other call has it until this object is destroyed, so
// several launches may pass data through it.
class StreamScratch {
 public:
  static constexpr std::size_t kCounterBytes = 32 << 10;

  // Each has memory of its own. A thread that needs both takes them in this order.
  enum class Use : std::uint8_t { between_kernels, within_a_kernel };

  StreamScratch(Device device, Stream stream, std::size_t bytes, Use use);

  // Null under capture, above 4 MiB, once many streams have some, and in HIP.
  [[nodiscard]] void* data() const { return data_; }

 private:
  std::unique_lock<std::mutex> turn_;
  void* data_ = nullptr;
};

// A call's memory: counters that are zero, then `bytes` more. It is the caller's workspace, or else
// the stream's for that use, if any, or else from the pool.
class CallScratch {
 public:
  static constexpr int kAlignment = 16;

  CallScratch(Place place, void* workspace, std::int64_t counter_bytes, std::int64_t bytes,
              std::optional<StreamScratch::Use> use = {});

  char* counters = nullptr;
  char* rest = nullptr;

 private:
  std::optional<StreamScratch> kept_;
  std::optional<Buffer> pooled_;
};

bool is_being_captured(Device device, Stream stream);

void fill_with_zeros(Device device, void* data, std::size_t bytes, Stream stream);

// Within `device`, or between it and the host.
void copy_and_wait(Device device, void* to, const void* from, std::size_t bytes, Stream stream);

// Between any two places, the CPU included, after the work on both streams. It waits too.
void copy_between(Place destination, void* to, Place source, const void* from, std::size_t bytes);

void synchronize(Device device, Stream stream);

// Adds a last place to look for NVRTC, such as a directory of one of
// NVIDIA's Python packages. It loads nothing.
void add_compiler_directory(const std::string& directory);

// A loaded kernel. It lasts as long as the process.
struct Kernel;

// `source` defines `extern "C" __global__ void axfold_kernel(Arguments)`, with one parameter. It
// may include any header under axfold/detail/{core,reducers,gpu}, and
// axfold/floats.hpp. `label` names it in logs and errors. Kernels are cached in memory and on disk.
const Kernel& load_kernel(Device device, const std::string& source, const std::string& label);

struct Grid {
  int blocks;
  int threads;
  int shared_bytes;  // dynamic
  // Whether the kernel calls wait_for_earlier_kernels(), and so may be started early.
  bool waits_by_itself = false;
  int cluster_blocks = 1;  // which divides `blocks`
};

// `arguments` holds the bytes of the kernel's parameter. With AXFOLD_DEBUG set, logs the launch
// and, unless the stream is being captured, waits for it and checks it.
void launch(const Kernel& kernel, const Grid& grid, std::span<const std::byte> arguments,
            Stream stream);

}  // namespace axfold::detail::gpu
