// The device under test, which AXFOLD_TEST_DEVICE names: cpu (the default), emulator or gpu.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "axfold/array.hpp"

namespace axfold::test {

Device device();
bool on_cpu();
bool on_emulator();

// A size or number of cases for each kind of device. A new kernel takes a GPU's compiler a good
// part of a second, and the emulator's several.
struct Budget {
  std::int64_t cpu;
  std::int64_t gpu;
  std::int64_t emulator;

  [[nodiscard]] std::int64_t here() const;
};

// AXFOLD_TEST_SEED, or 0. Another value gives other random cases and data.
std::uint64_t base_seed();

// A contiguous copy on the device.
template <class T>
Array to_device(const std::vector<T>& values, const Dims& shape) {
  return Array::copy_of(View(values.data(), shape), device());
}

template <class T>
Array to_device(const std::vector<T>& values) {
  return to_device(values, {values.size()});
}

// Another view of an array's memory; `offset` and `strides` are in elements.
View restrided(const View& array, const Dims& shape, const Dims& strides, std::int64_t offset = 0);

}  // namespace axfold::test
