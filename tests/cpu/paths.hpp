// Checks plans against the plain fold. Arrays touch a page that faults, at one end and then at the
// other, so any access outside their extent fails too.
#pragma once

#include <algorithm>
#include <cmath>
#include <list>
#include <random>

#include "cpu/kernels/value.hpp"
#include "plan/layout.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {

using DType::boolean, DType::float32, DType::float64, DType::complex64, DType::complex128;

struct Shape {
  Dims sizes;
  Axes axes;
  Dims strides = {};  // in elements; none for row-major
};

class Paths : public OnEachTarget {
 protected:
  // Random elements, and random gaps between them.
  View make(DType dtype, const Dims& sizes, const Dims& strides = {}, int64 skew = 0) {
    const auto size = static_cast<int64>(size_of(dtype));
    Dims steps = View::from_bytes(this, dtype, sizes).byte_strides();
    for (int axis = 0; axis < strides.size(); ++axis) steps[axis] = strides[axis] * size;
    const Extent extent = extent_of(View::from_bytes(this, dtype, sizes, steps));
    const int64 bytes = extent.end - extent.begin;
    const GuardedPages& pages = memory_.emplace_back(bytes + skew);
    std::byte* lowest = at_end_ ? pages.end() - bytes - skew : pages.begin() + skew;
    visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      for (int64 at = 0; at < bytes; at += size) write(lowest + at, draw<T>());
    });
    return View::from_bytes(lowest - extent.begin, dtype, sizes, steps);
  }

  // Returns the plan's description.
  std::string check(const std::vector<Request>& requests, const View& input,
                    const Options& options) {
    const Plan plan(requests, input, options);
    std::vector<View> outs;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      outs.push_back(make(plan.result_dtype(i), plan.result_shape(), {}, skew_));
    }
    plan.run(input, outs);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::vector<std::byte> expected = plain_fold(requests[i], input, options);
      const auto* actual = static_cast<const std::byte*>(outs[i].data());
      const auto wrong = std::mismatch(expected.begin(), expected.end(), actual).first;
      EXPECT_TRUE(wrong == expected.end())
          << name_of(requests[i].stat) << " differs at byte " << wrong - expected.begin() << " of\n"
          << plan.explain();
    }
    memory_.clear();
    at_end_ = !at_end_;
    return plan.explain();
  }

  std::string check(const std::vector<Request>& requests, DType dtype, const Shape& shape,
                    Options options = {}) {
    options.axes = shape.axes;
    return check(requests, make(dtype, shape.sizes, shape.strides, skew_), options);
  }

  void check_at_both_ends(const std::vector<Request>& requests, DType dtype, const Shape& shape) {
    check(requests, dtype, shape);
    check(requests, dtype, shape);
  }

  // At both ends, so no option may come from `make`, whose arrays last for one check.
  void check_path(const std::string& path, const std::vector<Request>& requests, DType dtype,
                  const Shape& shape, const Options& options = {}) {
    check(requests, dtype, shape, options);
    expect_path(path, check(requests, dtype, shape, options));
  }

  // Only with vectors.
  void expect_path(const std::string& path, const std::string& description) {
    if (target().lanes_of_32_bits == 1) return;
    EXPECT_NE(description.find("path: " + path), std::string::npos) << path << " is not\n"
                                                                    << description;
  }

  int64 skew_ = 0;  // bytes by which arrays are misaligned
  double nan_share_ = 0;
  double zero_share_ = 0.1;

 private:
  template <class T>
  T draw() {
    const uint64 bits = random_();
    const double chance = static_cast<double>(bits >> 40) * 0x1p-24;
    if constexpr (kIsComplex<T>) {
      return {draw<RealOf<T>>(), draw<RealOf<T>>()};
    } else if constexpr (Floating<T> || (NarrowFloat<T> && sizeof(T) == 2)) {
      if (chance < zero_share_) return T(bits % 2 == 0 ? 0.0 : -0.0);
      if (chance >= 1 - nan_share_) return T(std::nan(""));
      return T(static_cast<int32>(bits) * 0x1.3p-30);
    } else {
      uint64 pattern = chance < zero_share_ ? 0 : random_();
      if constexpr (NarrowFloat<T>) pattern &= 0xBF;  // finite
      return read<T>(reinterpret_cast<const std::byte*>(&pattern));
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(cert-msc51-cpp): failures must repeat
  std::list<GuardedPages> memory_;
  bool at_end_ = true;
};

}  // namespace axfold::detail::cpu
