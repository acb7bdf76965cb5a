// Quicker ways to a reducer's results, each a wrapper of that reducer.
//
// Those for an array of 8- or 16-bit integers fold a vector of them in integer arithmetic. No join
// within so small a subtree rounds, so it gets the state that Inner would give it.
#pragma once

#include "axfold/detail/gpu/memory.hpp"
#include "axfold/detail/reducers/logsumexp.hpp"
#include "axfold/detail/reducers/variance.hpp"

namespace axfold::detail::gpu {

template <class T, int kCount>
AXFOLD_DEVICE int sum_of(const Vector<T, kCount>& numbers) {
  int sum = 0;
  AXFOLD_UNROLL
  for (int i = 0; i < kCount; ++i) sum += numbers[i];
  return sum;
}

// For mean.
template <class Inner>
struct IntegerSums : Inner {
  template <class T, int kCount>
  AXFOLD_DEVICE static double fold_vector(const Vector<T, kCount>& numbers) {
    return sum_of(numbers);
  }
};

// For var and std.
template <class Inner>
struct IntegerMoments : Inner {
  template <class T, int kCount>
    requires(kCount > 2)
  AXFOLD_DEVICE static Moments<double, double> fold_vector(const Vector<T, kCount>& numbers) {
    using Squares = If<sizeof(T) == 1, int32, int64>;
    Squares squares = 0;
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) squares += Squares{numbers[i]} * numbers[i];
    return exact_moments<double>(numbers[0], sum_of(numbers), static_cast<double>(squares), kCount);
  }
};

// For argmin and argmax. A key has a number in its high bits and its position in the low ones, so
// that the extreme key is the result.
template <class Inner>
struct IntegerPositions : Inner {
  template <class T, int kCount>
  AXFOLD_DEVICE static typename Inner::State fold_vector(const Vector<T, kCount>& numbers) {
    constexpr int kFlipped = Inner::kFindsLargest ? 0xFF : 0;
    int extreme = numbers[0] * 0x100 + kFlipped;
    AXFOLD_UNROLL
    for (int i = 1; i < kCount; ++i) {
      const int key = numbers[i] * 0x100 + (i ^ kFlipped);
      extreme = Inner::kFindsLargest ? greater(extreme, key) : lesser(extreme, key);
    }
    return {extreme >> 8, (extreme & 0xFF) ^ kFlipped};
  }
};

// A GPU has one instruction for each extreme here, in place of a comparison and selects. States
// differ from Inner's only where they are not finite, or in the sign of a zero, which no result
// shows.
template <class Inner>
struct LogsumexpByExtremes : Inner {
  using State = typename Inner::State;

  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    const bool left_is_high = a.largest >= b.largest;
    const float gap = -abs(a.largest - b.largest);  // NaN between equal infinities
    constexpr float kLowest = kLowestScaledExp<kOthersScale, float>;
    return {maximum(a.largest, b.largest),
            add_lower(left_is_high ? a.others : b.others, left_is_high ? b.others : a.others,
                      scaled_exp<kOthersScale>(gap > kLowest ? gap : kLowest))};
  }
};

}  // namespace axfold::detail::gpu
