// Random layouts, and results that are checked together with the memory around them.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "support/device.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"
#include "support/tensor.hpp"

namespace axfold::test {

// Row-major half of the time. Otherwise transposed, reversed, with gaps or misaligned.
inline Layout any_layout(const Dims& shape, DType dtype, Random& random) {
  Layout layout{shape};
  if (random.one_in(2)) return layout;
  std::vector<int> order(static_cast<std::size_t>(shape.size()));
  std::iota(order.rbegin(), order.rend(), 0);
  if (random.one_in(2)) random.shuffle(order);
  layout.strides = shape;
  std::int64_t step = random.one_in(5) ? 2 : 1;
  for (const int axis : order) {
    layout.strides[axis] = random.one_in(8) ? -step : step;
    step *= std::max<std::int64_t>(shape[axis], 1) + (random.one_in(4) ? random.between(1, 8) : 0);
  }
  if (random.one_in(3))
    layout.misalignment = random.one_in(3) ? 1 : static_cast<int>(size_of(dtype));
  return layout;
}

// `written` is the device's copy of `out`. Its gaps must be as they were.
inline testing::AssertionResult has_only(const View& written, Tensor out,
                                         const std::vector<Number>& expected) {
  Tensor actual = out;
  actual.copy_from(written);
  const DType dtype = written.dtype();
  const std::vector<std::byte*> wanted = out.elements();
  const std::vector<std::byte*> found = actual.elements();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    store(dtype, expected[i], wanted[i]);
    if (std::memcmp(wanted[i], found[i], size_of(dtype)) == 0) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << testing::PrintToString(load(dtype, found[i]).re)
           << ", not " << testing::PrintToString(load(dtype, wanted[i]).re);
  }
  if (actual.bytes() == out.bytes()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "bytes outside the result have changed";
}

}  // namespace axfold::test
