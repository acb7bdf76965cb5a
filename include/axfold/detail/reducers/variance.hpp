// var and std, by Chan's pairwise update. A state keeps its mean as an offset from one of its
// values, so constant data gives exactly 0 and a large mean costs no digits. V may be a 64-bit
// integer. Real is the type of the arithmetic; see range.hpp.
#pragma once

#include "axfold/detail/reducers/range.hpp"
#include "axfold/detail/reducers/weighted.hpp"

namespace axfold::detail {

// b - a, rounded once. Of 64-bit integers, each half goes into the fraction of a double.
template <class Difference, class V>
AXFOLD_INLINE Difference difference(const V& b, const V& a) {
  if constexpr (Integer<LaneOf<V>>) {
    const auto high = [](const V& x) __attribute__((always_inline)) {
      return from_bits(shift_right<32>(x) + V(0x4538000000000000));
    };
    const auto low = [](const V& x) __attribute__((always_inline)) {
      return from_bits((x & V(0xFFFFFFFF)) | V(0x4330000000000000));
    };
    return Difference((high(b) - high(a)) + (low(b) - low(a)));
  } else {
    return convert_state<Difference>(b) - convert_state<Difference>(a);
  }
}

template <class V, class Real>
struct Moments {
  static constexpr int kFields = 3;
  V anchor;
  WithParts<V, Real> offset;
  Real m2;  // the sum of squared deviations from the mean; -0 if all values are equal

  [[nodiscard]] AXFOLD_INLINE WithParts<V, Real> gap_to(const Moments& other) const {
    return difference<WithParts<V, Real>>(other.anchor, anchor) - (offset - other.offset);
  }
};

// The state of a subtree of 2 or more integers, so few and so small that no join within it rounds.
template <class V>
AXFOLD_INLINE Moments<V, V> exact_moments(V first, V sum, V squares, int64 size) {
  const V mean = sum * V(1 / static_cast<double>(size));
  return {first, mean - first, -(sum * mean - squares)};
}

template <class V, class I, bool kRoot, class Real>
struct WeightedVariance;

template <class V, class I, bool kRoot, class Real>
struct Variance {
  using Value = V;
  using State = Moments<V, Real>;
  using Result = FloatOf<V>;
  using Widened = Variance<V, I, kRoot, Unbounded<Result>>;
  using Weighted = WeightedVariance<V, I, kRoot, Real>;

  double correction;

  AXFOLD_INLINE static Variance from(const Parameters& parameters) {
    return {parameters.correction};
  }

  // Compilers may drop adding -0 or subtracting +0, but not the reverse.
  AXFOLD_INLINE static State lift(const V& x) {
    return {x, constant<WithParts<V, Real>>(-0.0, -0.0), constant<Real>(-0.0, 0)};
  }

  template <class AnySizes>
  AXFOLD_INLINE static State join(const State& a, const State& b, const AnySizes& sizes) {
    const Real share = right_share<Real>(sizes);
    const auto gap = a.gap_to(b);
    return {a.anchor, a.offset + gap * share,
            (a.m2 + b.m2) + squared_magnitude(gap, Real(sizes.left) * share)};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE Result finish(const State& state, const Count& count) const {
    return divided(state, Real(corrected_count<Result>(count, correction)));
  }

  AXFOLD_INLINE static Result divided(const State& state, const Real& divisor) {
    auto defined = is_finite(state.offset) && Real(0) < divisor;
    if constexpr (!Integer<LaneOf<V>>) defined = defined && is_finite(state.anchor);
    const Real m2 = state.m2 + Real(0);
    if constexpr (kRoot) {
      return select(defined, root_of_quotient(m2, divisor), empty());
    } else {
      return select(defined, bounded_quotient(m2, divisor), empty());
    }
  }

  AXFOLD_INLINE static Result empty() { return quiet_nan<Result>(); }

  AXFOLD_INLINE static auto in_range(const State& state) { return squares_are_in_range(state.m2); }

  AXFOLD_INLINE static auto has_nan(const State& state) {
    return is_nan(state.anchor) || is_nan(state.m2);
  }

 private:
  // The quotient may be out of range though its root is not.
  AXFOLD_INLINE static Result root_of_quotient(const Real& m2, const Real& divisor) {
    const Real quotient = m2 / divisor;
    if constexpr (kSame<Real, Result>) {
      const auto is_lost =
          quotient <= Real(FloatFormat<LaneOf<Real>>::kMinNormal) || quotient == infinity<Real>();
      if (!all_lanes(!is_lost || is_zero(m2))) {
        return bounded(sqrt(Unbounded<Real>(m2) / Unbounded<Real>(divisor)));
      }
    }
    return bounded(sqrt(quotient));
  }
};

template <class V, class I>
using Var = Variance<V, I, false, FloatOf<V>>;
template <class V, class I>
using Std = Variance<V, I, true, FloatOf<V>>;

// Weights take the place of counts. The heavier side gives the anchor, since an offset from an
// outlier of faint weight would have no digits left for the others' mean.
template <class V, class I, bool kRoot, class Real>
struct WeightedVariance {
  using Value = WeightedValue<V>;
  using Result = FloatOf<V>;
  using Unweighted = Variance<V, I, kRoot, Real>;
  using Widened = WeightedVariance<V, I, kRoot, Unbounded<Result>>;
  struct State {
    static constexpr int kFields = 2;
    Moments<V, Real> moments;
    Real weight;
  };

  double correction;

  AXFOLD_INLINE static WeightedVariance from(const Parameters& parameters) {
    return {parameters.correction};
  }

  AXFOLD_INLINE static State lift(const Value& x) {
    State state{Unweighted::lift(x.value), Real(x.weight)};
    state.moments.m2 = select(x.weight < Result(0), quiet_nan<Real>(), state.moments.m2);
    return state;
  }

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    const auto right_is_heavier = a.weight < b.weight;
    const State heavy = select(right_is_heavier, b, a);
    const State light = select(right_is_heavier, a, b);
    const Real weight = a.weight + b.weight;
    const auto gap = heavy.moments.gap_to(light.moments);
    const auto step = gap * (light.weight / weight);
    // In this order, no factor underflows unless the product is negligible.
    const Real added = select(is_zero(gap), constant<Real>(-0.0, 0),
                              inner_product(gap * light.weight, gap - step));
    return {
        {heavy.moments.anchor, heavy.moments.offset + step, (a.moments.m2 + b.moments.m2) + added},
        weight};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE Result finish(const State& state, const Count& /*count*/) const {
    const Result weight = bounded(state.weight);
    return Unweighted::divided(
        state.moments, select(is_finite(weight), Real(corrected_count<Result>(weight, correction)),
                              state.weight - Real(correction)));
  }

  AXFOLD_INLINE static Result empty() { return Unweighted::empty(); }

  AXFOLD_INLINE static auto in_range(const State& state) {
    // Faint weights can keep m2 finite though the offset is not.
    return Unweighted::in_range(state.moments) && is_finite(state.moments.offset) &&
           is_finite(state.weight);
  }

  AXFOLD_INLINE static auto has_nan(const State& state) {
    return Unweighted::has_nan(state.moments);
  }
};

}  // namespace axfold::detail
