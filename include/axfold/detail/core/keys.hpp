// When two keys of a built-in type are in different runs. A NaN differs from all, and -0 not from
// +0.
#pragma once

#include "axfold/detail/core/convert.hpp"

namespace axfold::detail {

template <class Key>
AXFOLD_INLINE bool differ(const Key& a, const Key& b) {
  if constexpr (kIsComplex<Key>) {
    return a.re != b.re || a.im != b.im;
  } else if constexpr (Number<Key>) {
    return a != b;
  } else {
    return convert<float>(a) != convert<float>(b);
  }
}

}  // namespace axfold::detail
