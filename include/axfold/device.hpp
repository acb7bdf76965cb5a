#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "axfold/detail/host/export.hpp"

namespace axfold {

// Where an array's memory lives, and so where it is reduced.
struct Device {
  enum class Kind { cpu, cuda, hip };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  static constexpr Device hip(int index = 0) { return {Kind::hip, index}; }  // an AMD GPU

  friend constexpr bool operator==(Device, Device) = default;
};

// The CPU, then each GPU. A machine without a GPU driver has the CPU alone.
AXFOLD_API std::vector<Device> devices();

// "cpu", "cuda:0" or "hip:0".
AXFOLD_API std::string name_of(Device device);

// The hardware in words: the instruction set in use and the threads, or the card's name.
AXFOLD_API std::string describe(Device device);

// A cudaStream_t, CUstream or hipStream_t. Null is the legacy default stream. The CPU ignores it.
using Stream = void*;

// Waits for the work queued on a stream.
AXFOLD_API void synchronize(Device device, Stream stream = nullptr);

// Scratch memory on the input's device, with any contents and alignment. One call at a time may
// use it.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

}  // namespace axfold
