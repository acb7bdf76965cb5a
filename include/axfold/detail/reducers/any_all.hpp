// any and all. Both look for a witness: a nonzero element for any, a zero for all.
#pragma once

#include "axfold/detail/core/complex.hpp"

namespace axfold::detail {

template <class V, class I, bool kAll>
struct Witness {
  using Value = V;
  using State = I;  // 1 once a witness is found

  AXFOLD_INLINE static State lift(const V& x) {
    return select(is_zero(x), I(kAll ? 1 : 0), I(kAll ? 0 : 1));
  }
  AXFOLD_INLINE static State join(const State& a, const State& b) { return a | b; }
  AXFOLD_INLINE static I finish(const State& found, const I& /*count*/) {
    return kAll ? I(1) - found : found;
  }
  AXFOLD_INLINE static I empty() { return I(kAll ? 1 : 0); }
  AXFOLD_INLINE static State neutral() { return I(0); }

  // Whether the rest of the sequence no longer matters.
  AXFOLD_INLINE static auto settled(const State& found) { return found == I(1); }
};

template <class V, class I>
using Any = Witness<V, I, false>;
template <class V, class I>
using All = Witness<V, I, true>;

}  // namespace axfold::detail
