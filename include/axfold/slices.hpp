// Which slices of the one reduced axis each get a result, with the bits of reducing it alone.
#pragma once

#include <cstdint>

#include "axfold/view.hpp"

namespace axfold {

// Result i is that of the first i + 1 elements.
struct Prefixes {
  // As if the axis were flipped, in the input and in the result.
  bool reverse = false;
  // Put the result of no elements first.
  bool include_initial = false;
};

// Result i is that of `width` elements from i on. Only whole windows have one.
struct Windows {
  std::int64_t width = 0;
  // A window with fewer elements left in gives NaN, or -1 for a position. Counts and truths ignore
  // it.
  std::int64_t min_count = 0;
};

// Result g is that of the elements whose label is g, in their order.
struct Groups {
  // An integer for each position, on the input's device. One outside 0 to count - 1 is in no group.
  View labels;
  std::int64_t count = 0;
};

}  // namespace axfold
