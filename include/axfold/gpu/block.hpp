// Folds the nodes that a block has in shared memory.
#pragma once

#include "axfold/gpu/job.hpp"

namespace axfold::detail::gpu {

// Folds up to kCount nodes of one output, `step` apart from `first` on, which each stand for `span`
// of the `positions` that remain.
template <int kCount, class Job, class Size>
AXFOLD_DEVICE typename Job::State fold_some_nodes(const Job& job, int output, int first, int step,
                                                  Size span, Size positions) {
  if constexpr (kCount == 1) {
    return job.node(first, output);
  } else {
    constexpr int kHalf = kCount / 2;
    const auto left = fold_some_nodes<kHalf>(job, output, first, step, span, positions);
    const Size rest = positions - kHalf * span;
    if (rest <= 0) return left;
    const auto right = fold_some_nodes<kHalf>(job, output, first + kHalf * step, step, span, rest);
    return combine_up_to(job.reducer, left, right, kHalf * span, rest);
  }
}

// Each of `outputs` has `count` nodes of `span` positions, `positions` in all; its node 0 gets
// their fold. The whole block calls it, and on return sees the result.
template <class Job, class Size>
AXFOLD_DEVICE void fold_nodes(const Job& job, int outputs, int count, Size span, Size positions) {
  constexpr int kRadix = 4;
  const auto pitch = static_cast<int>(job.tiling.group.value());
  sync_block();
  for (int step = 1; count > 1; step *= kRadix) {
    count = ceil_div(count, kRadix);
    const Size reach = span * step;
    AXFOLD_KEEP_LOOP
    for (int item = thread_index(); item < count * pitch; item += block_threads()) {
      const auto [index, output] = job.tiling.group.divide(item);
      if (output >= outputs) continue;
      const int first = index * kRadix * step;
      job.node(first, output) =
          fold_some_nodes<kRadix>(job, output, first, step, reach, positions - first * span);
    }
    sync_block();
  }
}

}  // namespace axfold::detail::gpu
