// The `weights` option. A reducer that takes it names another, Weighted, for these values. That one
// goes inside Masked, which leaves out the elements of weight zero.
#pragma once

#include "axfold/detail/core/complex.hpp"

namespace axfold::detail {

template <class V>
struct WeightedValue {
  static constexpr int kFields = 2;
  V value;
  FloatOf<V> weight;
};

template <class V>
AXFOLD_INLINE V unweighted(const V& x) {
  return x;
}

template <class V>
AXFOLD_INLINE V unweighted(const WeightedValue<V>& x) {
  return x.value;
}

}  // namespace axfold::detail
