// The `weights` option, for any reducer with a lift_weighted: weights take the place of counts.
#pragma once

#include "axfold/detail/tree.hpp"
#include "axfold/reducers/parameters.hpp"

namespace axfold::detail {

template <class V>
struct WeightedValue {
  static constexpr int kFields = 2;
  V value;
  RealOf<V> weight;
};

template <class V>
AXFOLD_INLINE auto is_nan(const WeightedValue<V>& x) {
  return is_nan(x.value);
}

// Goes inside Masked, which leaves out the elements of weight zero.
template <class Inner>
struct Weighted {
  using Value = WeightedValue<typename Inner::Value>;
  using Real = RealOf<typename Inner::Value>;
  struct State {
    static constexpr int kFields = 2;
    typename Inner::State inner;
    Real weight;
  };

  Inner inner;

  AXFOLD_INLINE static Weighted from(const Parameters& parameters) {
    return {make_reducer<Inner>(parameters)};
  }

  AXFOLD_INLINE static auto leaves_out(const Value& x) { return is_zero(x.weight); }

  [[nodiscard]] AXFOLD_INLINE State lift(const Value& x) const {
    return {inner.lift_weighted(x.value, x.weight), x.weight};
  }

  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b) const {
    return {join_sized(inner, a.inner, b.inner, Sizes<Real>{a.weight, b.weight}),
            a.weight + b.weight};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE auto finish(const State& state, const Count& /*count*/) const {
    return inner.finish(state.inner, state.weight);
  }

  [[nodiscard]] AXFOLD_INLINE auto empty() const { return inner.empty(); }
};

}  // namespace axfold::detail
