// The `initial` option, for any reducer whose result is its state.
#pragma once

#include "axfold/reducers/parameters.hpp"

namespace axfold::detail {

template <class Inner>
struct WithInitial : Inner {
  using State = typename Inner::State;

  State initial;
  bool has_initial;

  AXFOLD_INLINE static WithInitial from(const Parameters& parameters) {
    return {make_reducer<Inner>(parameters), parameters.initial_as<State>(),
            parameters.has_initial};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE State finish(const State& state, const Count& count) const {
    return Inner::finish(has_initial ? Inner::join(initial, state) : state, count);
  }

  [[nodiscard]] AXFOLD_INLINE State empty() const { return has_initial ? initial : Inner::empty(); }
};

}  // namespace axfold::detail
