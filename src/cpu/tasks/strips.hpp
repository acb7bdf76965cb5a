// How outputs are cut into strips, the part of them that a task folds side by side.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::cpu {

// Each thread should have this many tasks, so that none waits long for the last.
inline constexpr int64 kTasksPerThread = 16;

// Consecutive outputs.
struct Strip {
  int64 first;
  int64 count;
};

struct Strips {
  Strips(int64 outputs, int64 band, int64 width)
      : band(band),
        width(width),
        per_band(ceil_div(band, width)),
        count(outputs / band * per_band) {}

  Strip operator[](int64 index) const {
    const int64 start = index % per_band * width;
    return {index / per_band * band + start, lesser(width, band - start)};
  }

  [[nodiscard]] int64 index_of(int64 output) const {
    return output / band * per_band + output % band / width;
  }

  int64 band;  // no strip crosses a multiple of this many outputs
  int64 width;
  int64 per_band;
  int64 count;
};

}  // namespace axfold::detail::cpu
