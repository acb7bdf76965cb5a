// Checked calls that reduce overlapping slices of each sequence, as back ends see them. The
// reduction has one reduced axis, which is not empty, and outlives the back end. The result of
// slice i is i * Destination::slice_stride beyond its sequence's first.
#pragma once

#include "axfold/slices.hpp"
#include "plan/problem.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {

struct ScanProblem {
  const Problem& reduction;
  bool reverse;
};

// The width is at most the length.
struct WindowProblem {
  const Problem& reduction;
  Windows windows;

  [[nodiscard]] std::int64_t count() const { return reduction.length - windows.width + 1; }

  // 0 where nothing can be left out, and for counts and truths.
  [[nodiscard]] std::int64_t min_count_of(const Fold& fold) const {
    if (reduction.wrapping == Wrapping::plain) return 0;
    const Yields yields = kReducerRules[fold.reducer].yields;
    return yields == Yields::count || yields == Yields::truth ? 0 : windows.min_count;
  }
};

}  // namespace axfold::detail
