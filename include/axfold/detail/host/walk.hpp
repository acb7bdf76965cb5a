// Strided axes, flattened.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ostream>

#include "axfold/dims.hpp"

namespace axfold::detail {

// Maps a flat, row-major index over some axes of an array to a byte offset, with as few axes as
// give the same offsets. It always has at least one.
class Walk {
 public:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
    bool operator==(const Axis&) const = default;
  };

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): axes past the rank are never read
  Walk() { axes_[0] = {1, 0}; }

  // Adds an axis inside those already there.
  void append(Axis axis) {
    if (axis.size == 1) return;
    Axis& last = axes_[static_cast<std::size_t>(rank_ - 1)];
    std::int64_t spanned = 0;
    if (last.size == 1 ||
        (!__builtin_mul_overflow(axis.size, axis.stride, &spanned) && last.stride == spanned)) {
      last = {last.size * axis.size, axis.stride};
    } else {
      axes_[static_cast<std::size_t>(rank_++)] = axis;
    }
  }

  [[nodiscard]] int rank() const { return rank_; }

  // Axis 0 is the outermost.
  [[nodiscard]] const Axis& operator[](int axis) const {
    return axes_[static_cast<std::size_t>(axis)];
  }
  [[nodiscard]] const Axis& inner() const { return (*this)[rank_ - 1]; }

  [[nodiscard]] std::int64_t offset(std::int64_t index) const {
    std::int64_t sum = 0;
    for (int axis = rank_ - 1; axis > 0; --axis) {
      sum += index % (*this)[axis].size * (*this)[axis].stride;
      index /= (*this)[axis].size;
    }
    return sum + index * axes_[0].stride;
  }

  bool operator==(const Walk& other) const {
    return rank_ == other.rank_ &&
           std::equal(axes_.begin(), axes_.begin() + rank_, other.axes_.begin());
  }

  friend std::ostream& operator<<(std::ostream& out, const Walk& walk) {
    for (int axis = 0; axis < walk.rank(); ++axis) {
      out << (axis > 0 ? " x " : "") << walk[axis].size << " (step " << walk[axis].stride << " B)";
    }
    return out;
  }

 private:
  int rank_ = 1;
  std::array<Axis, kMaxRank> axes_;
};

// The walk, once at each place of an axis outside it.
inline Walk repeated(const Walk& walk, Walk::Axis outer) {
  Walk whole;
  whole.append(outer);
  for (int axis = 0; axis < walk.rank(); ++axis) whole.append(walk[axis]);
  return whole;
}

}  // namespace axfold::detail
