// A user's reducer, in the form that the engine takes (core/tree.hpp).
#pragma once

#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/functor/held.hpp"
#include "axfold/detail/functor/host_calls.hpp"
#include "axfold/reducer.hpp"

namespace axfold::detail {

AXFOLD_BEGIN_NO_HOST_CALLS

template <class Core, class Element, class Initial = NoInitial>
struct Adapted {
  static constexpr bool kHasInitial = !kSame<Initial, NoInitial>;
  static constexpr bool kWantsPosition = LiftsAt<Core, Element>;

  using UserState = StateOf<Core, Element>;
  using State = Held<UserState>;
  // The position counts from the start of the sequence.
  using Value = If<kWantsPosition, Pair<Held<Element>, int64>, Held<Element>>;

  Core core;
  Initial initial;

  [[nodiscard]] AXFOLD_INLINE State lift_at(const Element& x,
                                            [[maybe_unused]] int64 position) const {
    if constexpr (kWantsPosition) {
      return detail::hold<UserState>(core.lift(x, position));
    } else if constexpr (Lifts<Core, Element>) {
      return detail::hold<UserState>(core.lift(x));
    } else {
      return detail::hold(static_cast<UserState>(x));
    }
  }

  [[nodiscard]] AXFOLD_INLINE State lift(const Value& value) const {
    if constexpr (kWantsPosition) {
      return lift_at(detail::release(value.first), value.second);
    } else {
      return lift_at(detail::release(value), 0);
    }
  }

  [[nodiscard]] AXFOLD_INLINE State join(const State& left, const State& right) const {
    if constexpr (Lifts<Core, Element>) {
      return detail::hold<UserState>(core.join(detail::release(left), detail::release(right)));
    } else {
      return detail::hold<UserState>(core(detail::release(left), detail::release(right)));
    }
  }

  [[nodiscard]] AXFOLD_INLINE auto finish(const State& state, int64 count) const {
    if constexpr (kHasInitial) {
      return result_of(detail::release(join(initial, state)), count);
    } else {
      return result_of(detail::release(state), count);
    }
  }

  // Without an initial value, empty sequences are refused before any back end runs.
  [[nodiscard]] AXFOLD_INLINE auto empty() const
    requires kHasInitial
  {
    return result_of(detail::release(initial), 0);
  }

  [[nodiscard]] AXFOLD_INLINE auto result_of(const UserState& state,
                                             [[maybe_unused]] int64 count) const {
    if constexpr (FinishesWithCount<Core, UserState>) {
      return core.finish(state, count);
    } else if constexpr (Finishes<Core, UserState>) {
      return core.finish(state);
    } else {
      return state;
    }
  }
};

template <class Element, class Reducer>
auto adapt(const Reducer& reducer) {
  const auto given = detail::configured(reducer);
  using Core = typename ConfiguredOf<Reducer>::CoreType;
  if constexpr (ConfiguredOf<Reducer>::kHasInitial) {
    using State = StateOf<Core, Element>;
    return Adapted<Core, Element, Held<State>>{given.core,
                                               detail::hold(static_cast<State>(given.initial))};
  } else {
    return Adapted<Core, Element>{given.core, {}};
  }
}

template <class AdaptedReducer>
using ResultOf = decltype(std::declval<const AdaptedReducer&>().finish(
    std::declval<const typename AdaptedReducer::State&>(), 1));

AXFOLD_END_NO_HOST_CALLS

}  // namespace axfold::detail
