// count (of the elements not left out) and count_nonzero.
#pragma once

#include "axfold/detail/core/complex.hpp"
#include "axfold/detail/reducers/sum.hpp"

namespace axfold::detail {

template <class V, class I>
struct Count : Sum<I, I> {
  using Value = V;
  AXFOLD_INLINE static I lift(const V& /*x*/) { return I(1); }
};

template <class V, class I>
struct CountNonzero : Sum<I, I> {
  using Value = V;
  AXFOLD_INLINE static I lift(const V& x) { return select(is_zero(x), I(0), I(1)); }
};

}  // namespace axfold::detail
