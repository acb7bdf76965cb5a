// prod. Integers accumulate as uint64, so they wrap.
#pragma once

#include "axfold/detail/complex.hpp"

namespace axfold::detail {

template <class V, class I>
struct Prod {
  using Value = V;
  using State = V;

  AXFOLD_INLINE static State lift(const V& x) { return x; }
  AXFOLD_INLINE static State join(const State& a, const State& b) { return a * b; }
  AXFOLD_INLINE static V finish(const State& product, const I& /*count*/) { return product; }
  AXFOLD_INLINE static V empty() { return constant<V>(1, 0); }

  // A complex 1 is not neutral: its zero part turns an infinity into NaN.
  AXFOLD_INLINE static State neutral()
    requires(!kIsComplex<V>)
  {
    return empty();
  }
};

}  // namespace axfold::detail
