// min and max. A NaN wins, and -0 is below +0.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

template <class V, class I, bool kLargest>
struct Extreme {
  using Value = V;
  using State = V;
  using Element = LaneOf<V>;

  AXFOLD_INLINE static State lift(const V& x) { return x; }

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    if constexpr (kLargest) {
      return maximum(a, b);
    } else {
      return minimum(a, b);
    }
  }

  AXFOLD_INLINE static V finish(const State& extreme, const I& /*count*/) { return extreme; }

  // Integers that may all be left out are required to come with an initial value instead.
  AXFOLD_INLINE static V empty() {
    if constexpr (Floating<Element>) {
      return quiet_nan<V>();
    } else {
      return neutral();
    }
  }

  AXFOLD_INLINE static State neutral() {
    if constexpr (Floating<Element>) {
      return V(kLargest ? -infinity<Element>() : infinity<Element>());
    } else {
      constexpr bool kSigned = static_cast<Element>(-1) < 1;
      constexpr auto kLowest = static_cast<Element>(uint64{kSigned} << (8 * sizeof(Element) - 1));
      return V(kLargest ? kLowest : static_cast<Element>(~kLowest));
    }
  }
};

template <class V, class I>
using Min = Extreme<V, I, false>;
template <class V, class I>
using Max = Extreme<V, I, true>;

}  // namespace axfold::detail
