#pragma once

#include "axfold/detail/host/walk.hpp"

namespace axfold::detail {

// The walk, once at each place of an axis outside it.
inline Walk repeated(const Walk& walk, Walk::Axis outer) {
  Walk whole;
  whole.append(outer);
  for (int axis = 0; axis < walk.rank(); ++axis) whole.append(walk[axis]);
  return whole;
}

}  // namespace axfold::detail
