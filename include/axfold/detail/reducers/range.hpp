// Keeps a result right where a square, a product or a total on the way to it leaves the range of
// its type. A reducer to which that can happen has
//
//   Widened           the same reducer, computing in Unbounded numbers
//   in_range(state)   whether the state is as accurate as Widened's would be
//   has_nan(state)    whether the result is NaN, whatever is joined to the state
//
// RangeSafe defines the bits. Back ends fold with the plain reducer first, and fold again only
// what is not in range. prod has Widened alone: its state does not show an underflow on the way.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/core/unbounded.hpp"
#include "axfold/detail/reducers/parameters.hpp"

namespace axfold::detail {

template <class Reducer>
struct Widening {
  using Type = Reducer;
};
template <class Reducer>
  requires requires { typename Reducer::Widened; }
struct Widening<Reducer> {
  using Type = typename Reducer::Widened;
};
template <class Reducer>
using WidenedOf = typename Widening<Reducer>::Type;

template <class Reducer>
concept ShowsRange = requires(const typename Reducer::State& state) { Reducer::in_range(state); };

// Whether a sum of this size is finite, and so large that 2^36 terms which underflowed cost it
// under a rounding error.
template <class V>
AXFOLD_INLINE auto outweighs_underflow(const V& magnitude) {
  return magnitude >= V(FloatFormat<LaneOf<V>>::kMinNormal * 0x1p36) && magnitude < infinity<V>();
}

// For a sum of squared_magnitude.
template <class V>
AXFOLD_INLINE auto squares_are_in_range(const V& sum) {
  return outweighs_underflow(sum) || to_bits(sum) == to_bits(V(-0.0));
}

// Folds with Plain, and keeps a wide state beside each plain one that is out of range. So a result
// has Plain's bits if its last state is in range, and any subtree that is needs no wide fold.
template <class Plain>
struct PlainAndWide {
  using Wide = WidenedOf<Plain>;
  using Value = typename Plain::Value;
  using PlainState = typename Plain::State;
  using WideState = typename Wide::State;
  struct State {
    static constexpr int kFields = 2;
    PlainState plain;
    WideState wide;  // zero while the plain one is in range

    [[nodiscard]] AXFOLD_INLINE auto has_wide() const { return !Plain::in_range(plain); }
  };

  Plain plain;
  Wide wide;

  AXFOLD_INLINE static PlainAndWide from(const Parameters& parameters) {
    return {make_reducer<Plain>(parameters), make_reducer<Wide>(parameters)};
  }

  // For a state that is in range, or has a NaN of the input's, or that nothing rounded out of
  // range.
  AXFOLD_INLINE static State from_plain(const PlainState& state) {
    if (all_lanes(Plain::in_range(state))) return {state, {}};
    return widen(state);
  }

  [[nodiscard]] AXFOLD_INLINE State lift(const Value& x) const {
    const PlainState lifted = plain.lift(x);
    if (all_lanes(Plain::in_range(lifted))) return {lifted, {}};
    return lift_wide(wide, lifted, x);
  }

  template <class AnySizes>
  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b,
                                         const AnySizes& sizes) const {
    const PlainState joined = join_sized(plain, a.plain, b.plain, sizes);
    if (all_lanes(Plain::in_range(joined))) return {joined, {}};
    using Size = decltype(sizes.left);  // a vector where each lane of a scan has its own
    return join_wide<If<Number<Size>, int64, Size>>(joined, a, b, {sizes.left, right_size(sizes)});
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE auto finish(const State& state, const Count& count) const {
    const auto result = plain.finish(state.plain, count);
    const auto in_range = Plain::in_range(state.plain);
    if (all_lanes(in_range)) return result;
    return select(in_range, result, finish_wide(wide, state.wide, count));
  }

  [[nodiscard]] AXFOLD_INLINE auto empty() const { return plain.empty(); }

 private:
  // With a NaN, nothing else in the wide state matters, and so it is what from_plain would give.
  AXFOLD_INLINE static State state_of(const PlainState& state, const WideState& widened) {
    const WideState kept = select(Wide::has_nan(widened), convert_state<WideState>(state), widened);
    return {state, select(Plain::in_range(state), WideState{}, kept)};
  }

  AXFOLD_INLINE static WideState wide_of(const State& state) {
    return select(Plain::in_range(state.plain), convert_state<WideState>(state.plain), state.wide);
  }

  // These take values, since a reference would keep a GPU's states out of its registers.
  AXFOLD_OUT_OF_LINE static State widen(PlainState state) {
    return {state, select(Plain::in_range(state), WideState{}, convert_state<WideState>(state))};
  }

  AXFOLD_OUT_OF_LINE static State lift_wide(Wide reducer, PlainState lifted, Value x) {
    return state_of(lifted, reducer.lift(x));
  }

  // No join depends on the reducer's parameters.
  template <class Size>
  AXFOLD_OUT_OF_LINE static State join_wide(PlainState joined, State a, State b,
                                            Sizes<Size> sizes) {
    return state_of(joined, join_sized(Wide{}, wide_of(a), wide_of(b), sizes));
  }

  template <class Count>
  AXFOLD_OUT_OF_LINE static auto finish_wide(Wide reducer, WideState state, Count count) {
    return reducer.finish(state, count);
  }
};

template <class Reducer>
using RangeSafe = If<ShowsRange<Reducer>, PlainAndWide<Reducer>, WidenedOf<Reducer>>;

// Safe's state, from that of the reducer that it makes safe.
template <class Safe, class State>
AXFOLD_INLINE typename Safe::State to_range_safe(const State& state) {
  if constexpr (requires { Safe::from_plain(state); }) {
    return Safe::from_plain(state);
  } else {
    return convert_state<typename Safe::State>(state);
  }
}

}  // namespace axfold::detail
