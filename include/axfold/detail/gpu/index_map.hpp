// Flat indices to byte offsets, without the GPU's slow division.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::gpu {

using uint128 = __uint128_t;

// Divides non-negative numbers by a multiplication and a shift (Granlund and Montgomery).
class Divisor {
 public:
  Divisor() = default;

  AXFOLD_INLINE explicit Divisor(int64 value) : value_(value) {
    while (int64{1} << shift_ < value) ++shift_;
    const uint128 excess = (uint64{1} << shift_) - static_cast<uint64>(value);
    const auto fraction = static_cast<uint64>((excess << 64) / static_cast<uint64>(value));
    wide_ = fraction + 1;
    narrow_ = static_cast<uint32>(fraction >> 32) + 1;
  }

  [[nodiscard]] AXFOLD_INLINE int64 value() const { return value_; }

  template <class Index>
  struct Division {
    Index quotient;
    Index remainder;
  };

  // The divisor must fit in Index too.
  template <class Index>
  [[nodiscard]] AXFOLD_INLINE Division<Index> divide(Index dividend) const {
    using Unsigned = If<sizeof(Index) == 4, uint32, uint64>;
    using Product = If<sizeof(Index) == 4, uint64, uint128>;
    const auto n = static_cast<Unsigned>(dividend);
    const Product multiplier = sizeof(Index) == 4 ? narrow_ : wide_;
    const auto high = static_cast<Unsigned>(multiplier * n >> (8 * sizeof(Index)));
    const auto quotient = static_cast<Index>((high + n) >> shift_);
    return {quotient, dividend - quotient * static_cast<Index>(value_)};
  }

 private:
  int64 value_ = 1;
  uint64 wide_ = 1;
  uint32 narrow_ = 1;
  uint32 shift_ = 0;
};

// An index is never negative, and saying so saves the multiplication half its instructions.
template <class Index>
AXFOLD_INLINE int64 scaled(Index index, int64 stride) {
  return static_cast<int64>(static_cast<If<sizeof(Index) == 4, uint32, int64>>(index)) * stride;
}

// kRank strided axes, the innermost first.
template <int kRank>
struct IndexMap {
  int64 stride;
  Divisor size;
  IndexMap<kRank - 1> outer;

  template <class Index>
  [[nodiscard]] AXFOLD_INLINE int64 offset(Index index) const {
    const auto [run, place] = size.divide(index);
    return outer.offset(run) + scaled(place, stride);
  }
};

template <>
struct IndexMap<1> {
  int64 stride;

  template <class Index>
  [[nodiscard]] AXFOLD_INLINE int64 offset(Index index) const {
    return scaled(index, stride);
  }
};

}  // namespace axfold::detail::gpu
