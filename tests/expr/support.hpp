// Arrays of any type to and from lists of numbers.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <span>
#include <vector>

#include "axfold/axfold.hpp"
#include "support/device.hpp"
#include "support/numbers.hpp"
#include "support/tensor.hpp"

namespace axfold::test {

inline Array array_of(DType dtype, const Dims& shape, const std::vector<Number>& numbers) {
  std::vector<std::byte> bytes(numbers.size() * size_of(dtype));
  for (std::size_t i = 0; i < numbers.size(); ++i)
    store(dtype, numbers[i], &bytes[i * size_of(dtype)]);
  return Array::copy_of(View::from_bytes(bytes.data(), dtype, shape), device());
}

// Of a contiguous array.
inline std::vector<std::byte> bytes_of(const Array& array) {
  const Array host = Array::copy_of(array, Device::cpu());
  const auto* data = static_cast<const std::byte*>(host.data());
  return {data, data + static_cast<std::size_t>(host.size()) * size_of(host.dtype())};
}

// Up to 16 expressions, element by element, from one kernel.
inline std::vector<Array> materialise(const Exprs& expressions) {
  return reduce(expressions, [](const Exprs& left, const Exprs&) { return left; }, {.axes = {}});
}

// As many of the first cases as the device has time for.
template <class T>
std::vector<T> sample(std::vector<T> cases, Budget budget) {
  cases.erase(cases.begin() + std::min<std::int64_t>(budget.here(), std::ssize(cases)),
              cases.end());
  return cases;
}

}  // namespace axfold::test
