// The GPU's driver and compiler, loaded on first use. Every function is safe to call from any
// thread, leaves that thread's current context as it found it, and throws Error on failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "axfold/device.hpp"

namespace axfold::detail::gpu {

struct Card {
  std::string name;
  int architecture;  // 90 for compute capability 9.0
  int warp_size;
  int multiprocessors;
};

// 0 where there is no driver, or this process was forked after the driver started.
int device_count();

const Card& card(int device);

// Throws unless kernels on `device` can use `data`; `role` names it.
void check_accessible(int device, const void* data, std::string_view role);

// Memory from a stream-ordered pool, aligned to 256 bytes and freed in the same stream's order.
// It can be made and destroyed under graph capture.
class Buffer {
 public:
  Buffer(int device, std::size_t bytes, Stream stream);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Null for no bytes.
  [[nodiscard]] void* data() const { return data_; }

 private:
  int device_;
  Stream stream_;
  void* data_ = nullptr;
};

inline constexpr std::size_t kStreamScratchBytes = 512 << 10;
inline constexpr std::size_t kStreamCounterBytes = 32 << 10;

// Memory that the kernels of one stream use in turn. Its first kStreamCounterBytes are zero, and
// each kernel must leave them so. Null under capture, and once many streams have some.
void* stream_scratch(int device, Stream stream);

void fill_with_zeros(int device, void* data, std::size_t bytes, Stream stream);

// Between any two of host and device memory.
void copy_and_wait(int device, void* to, const void* from, std::size_t bytes, Stream stream);

void synchronize(int device, Stream stream);

// Adds a last place to look for the run-time compiler's library, such as a directory of one of
// NVIDIA's Python packages. It loads nothing.
void add_compiler_directory(const std::string& directory);

// A loaded kernel. It lasts as long as the process.
struct Kernel;

// `source` defines `extern "C" __global__ void axfold_kernel(Arguments)`, with one parameter. It
// may include any header under axfold/detail, axfold/reducers and axfold/gpu, and
// axfold/floats.hpp. `label` names it in logs and errors. Kernels are cached in memory and on disk.
const Kernel& load_kernel(int device, std::string_view source, std::string_view label);

struct Grid {
  std::int64_t blocks;
  int threads;
  int shared_bytes;  // dynamic; at most 48 KiB
};

// `arguments` holds the bytes of the kernel's parameter. With AXFOLD_DEBUG set, logs the launch
// and, unless the stream is being captured, waits for it and checks it.
void launch(const Kernel& kernel, const Grid& grid, std::span<const std::byte> arguments,
            Stream stream);

}  // namespace axfold::detail::gpu
