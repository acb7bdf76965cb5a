// The `where` and `skipna` options, for any reducer. An element that is left out keeps its place
// in the tree and lets the other operand through, so with none left out the bits do not change.
#pragma once

#include "axfold/detail/reducers/range.hpp"
#include "axfold/detail/reducers/weighted.hpp"

namespace axfold::detail {

// `Flag` is any number type; zero leaves the element out.
template <class V, class Flag>
struct MaskedValue {
  static constexpr int kFields = 2;
  V inner;
  Flag keep;
};

// SIMD code may overload this.
template <class Flag, class V>
AXFOLD_INLINE auto is_zero_or_nan(const Flag& flag, const V& x) {
  return is_zero(flag) || is_nan(x);
}

template <class Inner, class Flag, class I>
struct Masked {
  using Value = MaskedValue<typename Inner::Value, Flag>;
  struct State {
    static constexpr int kFields = 2;
    typename Inner::State inner;
    I count;
  };
  using Widened = Masked<WidenedOf<Inner>, Flag, I>;

  // A state that changes no other by joining it spares every join its selects.
  static constexpr bool kHasNeutral = requires { Inner::neutral(); };

  Inner inner;
  bool skipna;

  AXFOLD_INLINE static Masked from(const Parameters& parameters) {
    return {make_reducer<Inner>(parameters), parameters.skipna};
  }

  [[nodiscard]] AXFOLD_INLINE State lift(const Value& x) const {
    auto left_out = is_zero(x.keep);
    if (skipna) left_out = is_zero_or_nan(x.keep, unweighted(x.inner));
    if constexpr (requires { x.inner.weight; }) left_out = left_out || is_zero(x.inner.weight);
    State state{inner.lift(x.inner), select(left_out, I(0), I(1))};
    if constexpr (kHasNeutral) state.inner = select(left_out, Inner::neutral(), state.inner);
    return state;
  }

  template <class Size>
  [[nodiscard]] AXFOLD_INLINE State shifted(const State& state, Size by) const {
    return {shift_state(inner, state.inner, by), state.count};
  }

  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b) const {
    return join_as(a, b, Sizes<I>{a.count, b.count});
  }

  // Two elements are joined only if both count, which spares half of all joins a division.
  template <Integer Size>
    requires requires(Inner sized, typename Inner::State x) { sized.join(x, x, Sizes<I>{}); }
  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b,
                                         EqualSizes<Size> positions) const {
    return positions.left == 1 ? join_as(a, b, EqualSizes<int32>{1}) : join(a, b);
  }

  [[nodiscard]] AXFOLD_INLINE auto finish(const State& state, const I& /*positions*/) const {
    return select(is_zero(state.count), inner.empty(), inner.finish(state.inner, state.count));
  }

  [[nodiscard]] AXFOLD_INLINE auto empty() const { return inner.empty(); }

  AXFOLD_INLINE static auto settled(const State& state)
    requires requires { Inner::settled(state.inner); }
  {
    return Inner::settled(state.inner);
  }

  AXFOLD_INLINE static auto in_range(const State& state)
    requires ShowsRange<Inner>
  {
    return is_zero(state.count) || Inner::in_range(state.inner);
  }

  AXFOLD_INLINE static auto has_nan(const State& state) {
    return !is_zero(state.count) && Inner::has_nan(state.inner);
  }

 private:
  template <class Counts>
  [[nodiscard]] AXFOLD_INLINE State join_as(const State& a, const State& b,
                                            const Counts& counts) const {
    auto both = join_sized(inner, a.inner, b.inner, counts);
    if constexpr (!kHasNeutral) {
      both = select(is_zero(a.count), b.inner, select(is_zero(b.count), a.inner, both));
    }
    return {both, a.count + b.count};
  }
};

}  // namespace axfold::detail
