// Built-in reducers are templates over V, the accumulated value, and I, an integer that counts
// positions. Both are numbers, or both are SIMD vectors whose lanes fold separate sequences.
// core/tree.hpp says what a reducer provides.
#pragma once

#include "axfold/detail/core/complex.hpp"

namespace axfold::detail {

// The run-time settings of a built-in reducer, laid out alike on host and device.
struct Parameters {
  double correction = 0;
  bool skipna = false;
  bool has_initial = false;
  // The initial value, in the accumulator's type.
  alignas(8) unsigned char initial[16] = {};

  template <class T>
  struct Padded {
    T values[sizeof(initial) / sizeof(T)];
  };

  template <class T>
  AXFOLD_INLINE void set_initial(const T& value) {
    const auto bytes = bit_cast<Padded<unsigned char>>(Padded<T>{{value}});
    AXFOLD_UNROLL
    for (unsigned i = 0; i < sizeof(initial); ++i) initial[i] = bytes.values[i];
  }

  template <class V>
  [[nodiscard]] AXFOLD_INLINE V initial_as() const {
    using Real = RealOf<V>;
    const auto parts = bit_cast<Padded<LaneOf<Real>>>(initial);
    if constexpr (kIsComplex<V>) {
      return {Real(parts.values[0]), Real(parts.values[1])};
    } else {
      return V(parts.values[0]);
    }
  }
};

template <class Reducer>
AXFOLD_INLINE Reducer make_reducer(const Parameters& parameters) {
  if constexpr (requires { Reducer::from(parameters); }) {
    return Reducer::from(parameters);
  } else {
    return {};
  }
}

}  // namespace axfold::detail
