// Short, narrow or split sequences of a dense [unit][line][column][run] array. Their own loads
// would waste most of each memory transaction, so a block copies a slab to shared memory, and each
// thread folds nodes from there. A slab is several whole units, or some lines of one: whole lines,
// or a window of their columns.
#pragma once

#include "axfold/detail/gpu/grid.hpp"
#include "axfold/detail/gpu/slab_copy.hpp"
#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

// Folds `count` positions, a batch at most, which are read kTogether at a time. place_of(i) is
// where position i lies in shared memory.
template <class Position, int kBatch, int kTogether, int kAlignment, class Reducer, class PlaceOf>
AXFOLD_DEVICE typename Reducer::State fold_shared_batch(const Reducer& reducer,
                                                        const PlaceOf& place_of, int count) {
  // Narrow positions are folded a vector at a time, however they are read.
  constexpr int kGroup = greater(kTogether, sizeof(Position) <= 2 ? lesser(kBatch, 8) : 1);
  const auto group = [&](int i) {
    const auto parts = vector_of<kGroup / kTogether>([&](int j) {
      return load_shared<Vector<Position, kTogether>, kAlignment>(
          place_of(i * kGroup + j * kTogether));
    });
    return gpu::fold_vector(
        reducer, vector_of<kGroup>([&](int j) { return parts[j / kTogether][j % kTogether]; }));
  };
  if (count >= kBatch) return fold_subtree<kBatch / kGroup>(reducer, group, 0, kGroup);

  const auto single = [&](int i) {
    return reducer.lift(load_shared<Position, alignof(Position)>(place_of(i)));
  };
  typename Reducer::State state{};
  int covered = 0;
  prepend_subtrees<1, kGroup / 2>(reducer, single, count, 1, state, covered);
  prepend_subtrees<1, kBatch / kGroup / 2>(reducer, group, count / kGroup, kGroup, state, covered);
  return state;
}

// A position as a line and a place in its run.
template <KernelShape kShape, class Index>
AXFOLD_DEVICE Divisor::Division<Index> locate(const SlabTiling& tiling, Index position) {
  if constexpr (kShape.interleaving == Interleaving::runs) return tiling.run.divide(position);
  return {position, 0};
}

// From the start of the slab's first line to that of another, in shared memory.
AXFOLD_DEVICE int offset_of_line(const SlabTiling& tiling, int line, int lines_before) {
  const int strip = tiling.strip_lines.divide(line + lines_before).quotient;
  return line * tiling.line_pitch + strip * tiling.strip_gap;
}

// Folds positions `first` to `end`, counted from the start of the slab's first line, of the
// sequence that has that line at element `start`.
template <KernelShape kShape, class Position, class Job, class Reducer>
AXFOLD_DEVICE typename Reducer::State fold_slab_node(const Job& job, const Reducer& reducer,
                                                     const Slab& slab, int start, int first,
                                                     int end) {
  using Element = typename Job::Element;
  constexpr int kSize = sizeof(Element);
  constexpr Interleaving kWeave = kShape.interleaving;
  constexpr int kTogether = kShape.read_together();
  constexpr int kStep =
      (Skewed<typename Job::Loader> ? 1 : lesser(kShape.alignment, kTogether)) * kSize;
  constexpr int kAlignment = kStep & -kStep;
  const SlabTiling& tiling = job.tiling.slab;

  const auto batch = [&](int position, int count) {
    const auto where = locate<kShape>(tiling, position);
    const int element = slab.skew + start + where.remainder +
                        offset_of_line(tiling, where.quotient, slab.lines_before);
    const int base = tiling.offset + element * kSize;
    const auto place_of = [&](int i) -> SharedPlace {
      if constexpr (kWeave == Interleaving::columns) {
        return {base + i * (tiling.line_pitch * kSize), 0};
      } else if constexpr (kWeave == Interleaving::runs) {
        const int jump = (tiling.line_pitch - static_cast<int>(tiling.run.value())) * kSize;
        const int scaled_runs = where.remainder * tiling.run_reciprocal + i * tiling.run_reciprocal;
        return {(scaled_runs >> kReciprocalBits) * jump + base, i * kSize};
      } else {
        return {base, i * static_cast<int>(sizeof(Position))};
      }
    };
    return fold_shared_batch<Position, kShape.batch, kTogether, kAlignment>(reducer, place_of,
                                                                            count);
  };
  if constexpr (kShape.length != 0 && kShape.length <= kShape.batch) {
    return batch(0, kShape.length);
  } else {
    return fold_in_batches<kShape.batch, kSlabDepth>(reducer, batch, first, end);
  }
}

// Copies and folds `positions` of the patch, from its `done`-th on. The patch's first sequence
// starts at `first_element` of the array.
template <KernelShape kShape, class Job>
AXFOLD_DEVICE void fold_slab(const Job& job, const Patch& patch, int64 first_element, int done,
                             int positions) {
  using Element = typename Job::Element;
  const SlabTiling& tiling = job.tiling.slab;
  const int run =
      kShape.interleaving == Interleaving::runs ? static_cast<int>(tiling.run.value()) : 1;
  const auto start_of = [&](int output) {
    if constexpr (kShape.interleaving == Interleaving::rows) return output * tiling.unit_pitch;
    const auto [unit, column] = tiling.width.divide(output);
    return unit * tiling.unit_pitch + column * run;
  };

  const auto from =
      locate<kShape>(tiling, static_cast<typename Job::Index>(patch.first_position + done));
  const auto lead = static_cast<int>(from.remainder);
  const int lines_before =
      kShape.interleaving == Interleaving::runs
          ? static_cast<int>(tiling.strip_lines.divide(from.quotient).remainder)
          : 0;
  const int last_line = locate<kShape>(tiling, lead + positions - 1).quotient;
  const Slab slab = Slab::at<kShape.vector>(
      job.loader, first_element + from.quotient * tiling.line, lines_before,
      start_of(patch.outputs - 1) + offset_of_line(tiling, last_line, lines_before) + run);
  SlabCopy<kShape, Job>(job, slab).run();

  const int span = job.tiling.node;
  const int nodes = kShape.length != 0 ? 1 : ceil_div_by_power(positions, span);
  const int nodes_done = ceil_div_by_power(done, span);
  const auto first_of = [&](int node) { return lead + lesser(node * span, positions); };
  if constexpr (kShape.interleaving == Interleaving::pixels) {
    // Read one by one, such small elements would take longer than copying the slab did.
    const SideBySide<typename Job::Reducer, kShape.channels> reducer{job.reducer};
    AXFOLD_KEEP_LOOP
    for (int node = thread_index(); node < nodes; node += block_threads()) {
      const auto states = fold_slab_node<kShape, Vector<Element, kShape.channels>>(
          job, reducer, slab, 0, first_of(node), first_of(node + 1));
      AXFOLD_UNROLL
      for (int i = 0; i < kShape.channels; ++i) job.node(nodes_done + node, i) = states[i];
    }
  } else if constexpr (kShape.length != 0) {
    for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
      job.finish(patch.first_output + output,
                 fold_slab_node<kShape, Element>(job, job.reducer, slab, start_of(output), 0,
                                                 kShape.length));
    }
  } else {
    const int items = nodes * static_cast<int>(job.tiling.group.value());
    AXFOLD_KEEP_LOOP
    for (int item = thread_index(); item < items; item += block_threads()) {
      const auto [node, output] = job.tiling.group.divide(item);
      if (output >= patch.outputs) continue;
      const auto state = fold_slab_node<kShape, Element>(job, job.reducer, slab, start_of(output),
                                                         first_of(node), first_of(node + 1));
      if (job.tiling.length <= span) {
        job.finish(patch.first_output + output, state);
      } else {
        job.node(nodes_done + node, output) = state;
      }
    }
  }
}

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_slab(const Job& job) {
  const Tiling& tiling = job.tiling;
  const SlabTiling& slab = tiling.slab;
  // Neighbouring blocks take neighbouring memory.
  const auto [rest, window] = slab.windows.divide(job.patch_index);
  const auto [stack, split] = tiling.splits.divide(rest);
  const int64 stack_outputs = slab.units * slab.columns;
  const int64 column = window * slab.width.value();
  const int64 first_output = stack * stack_outputs + column;
  const Patch patch = Patch::of(
      tiling, stack * static_cast<int>(slab.windows.value()) + window, split, first_output,
      lesser(first_output + tiling.group.value(), (stack + 1) * stack_outputs));
  const int64 first_element = stack * (slab.units * slab.unit) + column * slab.run.value();

  if constexpr (kShape.length != 0) {
    fold_slab<kShape>(job, patch, first_element, 0, kShape.length);
  } else {
    AXFOLD_KEEP_LOOP
    for (int done = 0; done < patch.positions; done += slab.positions) {
      if (done > 0) sync_block();
      fold_slab<kShape>(job, patch, first_element, done,
                        lesser(slab.positions, patch.positions - done));
    }
    if (tiling.length > tiling.node) merge_and_finish(job, patch);
  }
}

}  // namespace axfold::detail::gpu
