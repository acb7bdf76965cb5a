// The `initial` option, for any reducer whose state is a value.
#pragma once

#include "axfold/detail/reducers/range.hpp"

namespace axfold::detail {

template <class Inner>
struct WithInitial : Inner {
  using Value = typename Inner::Value;
  using State = typename Inner::State;
  using Widened = WithInitial<WidenedOf<Inner>>;

  Value initial;
  bool has_initial;

  AXFOLD_INLINE static WithInitial from(const Parameters& parameters) {
    return {make_reducer<Inner>(parameters), parameters.initial_as<Value>(),
            parameters.has_initial};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE Value finish(const State& state, const Count& count) const {
    return Inner::finish(has_initial ? Inner::join(Inner::lift(initial), state) : state, count);
  }

  [[nodiscard]] AXFOLD_INLINE Value empty() const { return has_initial ? initial : Inner::empty(); }
};

}  // namespace axfold::detail
