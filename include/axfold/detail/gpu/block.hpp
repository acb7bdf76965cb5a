// Folds the nodes that a block has in shared memory.
#pragma once

#include "axfold/detail/gpu/job.hpp"
#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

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
      const auto node = [&, output = output](int i) { return job.node(first + i * step, output); };
      job.node(first, output) =
          fold_up_to<kRadix>(job.reducer, node, 0, reach, positions - first * span);
    }
    sync_block();
  }
}

}  // namespace axfold::detail::gpu
