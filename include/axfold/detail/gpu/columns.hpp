// Sequences that lie side by side in memory. A thread owns a vector of them and folds one node of
// each on its own; a block is `width` such threads across, and one down for each node.
#pragma once

#include "axfold/detail/gpu/grid.hpp"
#include "axfold/detail/gpu/memory.hpp"
#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_columns(const Job& job) {
  constexpr int kVector = kShape.vector;
  const Tiling& tiling = job.tiling;
  const int64 run = tiling.run.value();
  const auto first_output_of = [&](int64 vector) {
    const auto [runs, place] = tiling.run_vectors.divide(vector);
    return runs * run + place * kVector;
  };

  // Neighbouring blocks take neighbouring groups, which are next to each other in memory. But where
  // splits are few they take those, or the short last ones would all wait until the end.
  const bool has_few_splits = tiling.splits.value() <= 16;
  const auto [slow, fast] =
      (has_few_splits ? tiling.splits : tiling.groups).divide(job.patch_index);
  const int split = has_few_splits ? fast : slow;
  const int group = has_few_splits ? slow : fast;
  const int64 first_vector = group * tiling.width.value();
  const Patch patch = Patch::of(tiling, group, split, first_output_of(first_vector),
                                first_output_of(first_vector + tiling.width.value()));

  const auto [node, across] = tiling.width.divide(thread_index());
  const int positions = lesser(tiling.node, patch.positions - node * tiling.node);
  const auto [runs, place] = tiling.run_vectors.divide(first_vector + across);
  // A run's last vector steps back to stay inside it, over outputs that its neighbour owns.
  const auto overlap = static_cast<int>(greater<int64>((place + 1) * kVector - run, 0));
  const int64 output = runs * run + place * kVector - overlap;

  if (positions > 0 && output < tiling.outputs) {
    const SideBySide<typename Job::Reducer, kVector> reducer{job.reducer};
    const auto cursor = job.loader.sequence(output);
    const auto first = static_cast<typename Job::Index>(patch.first_position) + node * tiling.node;
    const auto load = [&](int batch_first, int i) {
      return job.loader.template across<kVector>(cursor, first + batch_first, i);
    };
    const auto states = [&] {
      if constexpr (kShape.length != 0) {
        return fold_few<kLongestCompiledLength>(
            reducer, [&](int i) { return reducer.lift(load(0, i)); }, kShape.length);
      } else {
        const auto batch = [&](int batch_first, int count) {
          return fold_batch<kShape.loads>(
              reducer, [&](int i) { return load(batch_first, i); }, count);
        };
        return fold_in_batches<kShape.loads, kShape.depth>(reducer, batch, 0, positions);
      }
    }();
    AXFOLD_UNROLL
    for (int i = 0; i < kVector; ++i) {
      if (i >= overlap)
        job.node(node, static_cast<int>(output - patch.first_output) + i) = states[i];
    }
  }
  if constexpr (kShape.length != 0) {
    sync_block();
    finish_outputs(job, patch);
  } else {
    merge_and_finish(job, patch);
  }
}

}  // namespace axfold::detail::gpu
