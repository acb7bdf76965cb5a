// logsumexp in one pass. A state is its largest term, and the sum of the others as a multiple of
// that. Were the term's own 1 part of that sum, it would round away a result near 0.
#pragma once

#include "axfold/detail/core/exp_log.hpp"
#include "axfold/detail/core/unbounded.hpp"
#include "axfold/detail/reducers/weighted.hpp"

namespace axfold::detail {

// The others' sum is kept times 2 to this power, so that it is not subnormal while it matters.
inline constexpr int kOthersScale = 64;
inline constexpr double kOthersUnit = 0x1p-64;

// The others' sum, once a lower state's terms are among them.
template <class V>
AXFOLD_INLINE V add_lower(const V& others, const V& lower_others, const V& scaled_ratio) {
  return fma(fma(lower_others, V(kOthersUnit), V(1)), scaled_ratio, others);
}

// log(mantissa * 2^power * (1 + others)), with what the product rounds away added back.
template <class V>
AXFOLD_INLINE V log_of_terms(const V& mantissa, const V& power, const V& others) {
  const V share = others * V(kOthersUnit);
  const V total = fma(mantissa, share, mantissa);
  return log_of_scaled(total, power) + fma(mantissa, share, mantissa - total) / total;
}

// Equal infinities have no difference.
template <class V>
AXFOLD_INLINE V gap_between(const V& from, const V& to) {
  return select(from == to, V(0), to - from);
}

template <class V, class I>
struct WeightedLogsumexp;

template <class V, class I>
struct Logsumexp {
  using Value = V;
  using Weighted = WeightedLogsumexp<V, I>;
  struct State {
    static constexpr int kFields = 2;
    V largest;
    V others;
  };

  AXFOLD_INLINE static State lift(const V& x) { return {x, V(0)}; }

  // A NaN may drop out of `largest`, but by then it is in `others`.
  AXFOLD_INLINE static State join(const State& a, const State& b) {
    const auto left_is_high = a.largest >= b.largest;
    const V high = select(left_is_high, a.largest, b.largest);
    const V low = select(left_is_high, b.largest, a.largest);
    const V gap = gap_between(high, low);
    const V lowest(kLowestScaledExp<kOthersScale, LaneOf<V>>);
    return {high, add_lower(select(left_is_high, a.others, b.others),
                            select(left_is_high, b.others, a.others),
                            scaled_exp<kOthersScale>(select(gap < lowest, lowest, gap)))};
  }

  AXFOLD_INLINE static V finish(const State& state, const I& /*count*/) {
    return state.largest + log_of_terms(V(1), V(-0.0), state.others);
  }

  AXFOLD_INLINE static V empty() { return V(-infinity<LaneOf<V>>()); }
};

// Each term is weight * exp(x). The two stay apart, since x + log(weight) would be rounded.
template <class V, class I>
struct WeightedLogsumexp {
  using Value = WeightedValue<V>;
  struct State {
    static constexpr int kFields = 3;
    V largest;  // the x and the weight of the largest term, give or take a factor of 2
    Unbounded<V> weight;
    V others;
  };

  AXFOLD_INLINE static State lift(const Value& x) {
    const auto is_ordinary = x.weight > V(0) && is_finite(x.weight);
    const V logarithm = select(x.weight > V(0), x.weight, quiet_nan<V>());
    return {select(is_ordinary, x.value, x.value + logarithm),
            Unbounded<V>(select(is_ordinary, x.weight, V(1))), V(0)};
  }

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    const V gap = gap_between(a.largest, b.largest);
    const auto left_is_high = fma(V(b.weight.exponent - a.weight.exponent), V(kLn2), gap) <= V(0);
    const State high = select(left_is_high, a, b);
    const State low = select(left_is_high, b, a);
    const Unbounded<V> ratio = scaled_exp_of(select(left_is_high, gap, -gap)) * low.weight;
    const State joined{high.largest, high.weight,
                       add_lower(high.others, low.others, bounded_quotient(ratio, high.weight))};
    return all_lanes(!is_zero(gap)) ? joined : select(is_zero(gap), tie(high, low), joined);
  }

  template <class Count>
  AXFOLD_INLINE static V finish(const State& state, const Count& /*count*/) {
    const auto& [mantissa, exponent] = state.weight;
    return state.largest + log_of_terms(mantissa, V(exponent), state.others);
  }

  AXFOLD_INLINE static V empty() { return Logsumexp<V, I>::empty(); }

 private:
  // Terms with the same x become one, so that weights which add up to 1 leave a result near 0 its
  // digits. What their sum rounds away joins the others.
  AXFOLD_OUT_OF_LINE static State tie(State high, State low) {
    using Wide = Unbounded<V>;
    const Wide weight = high.weight + low.weight;
    const Wide lost = (low.weight - (weight - high.weight)) * Wide(1 / kOthersUnit);
    const Wide others = Wide(high.others) * high.weight + Wide(low.others) * low.weight + lost;
    return {high.largest, weight, bounded_quotient(others, weight)};
  }

  // exp(x) * 2^kOthersScale. Below `lowest`, no ratio of weights brings it back into range.
  AXFOLD_INLINE static Unbounded<V> scaled_exp_of(const V& x) {
    const V lowest(-4 * FloatFormat<LaneOf<V>>::kBias);
    const V clamped = select(x < lowest, lowest, x);
    const V rounder(kRounder<LaneOf<V>>);
    const V rounded = fma(clamped, V(kLog2E), rounder);
    return Unbounded<V>::normalized(exp_of_remainder(clamped, rounded - rounder),
                                    to_bits(rounded) - to_bits(rounder - V(kOthersScale)));
  }
};

}  // namespace axfold::detail
