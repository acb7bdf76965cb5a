// Short or narrow sequences of a dense array, laid out as [unit][position][run]. Their own loads
// would waste most of each memory transaction, so a block copies one contiguous slab to shared
// memory, and each thread folds nodes from there. A slab is several whole units, or a chunk of one.
#pragma once

#include "axfold/gpu/grid.hpp"
#include "axfold/gpu/memory.hpp"
#include "axfold/gpu/thread.hpp"

namespace axfold::detail::gpu {

template <KernelShape kShape, class Job, class Cursor>
AXFOLD_DEVICE void copy_slab(const Job& job, const Cursor& cursor, int64 first, int elements) {
  using Element = typename Job::Element;
  constexpr int kVector = kShape.vector;
  const int whole_vectors = elements / kVector;
  const auto place_of = [&](int vector) {
    const int padding = job.tiling.period.divide(vector).quotient * job.tiling.padding;
    return shared_memory<Element>(0) + (vector + padding) * kVector;
  };

  AXFOLD_KEEP_LOOP
  for (int vector = thread_index(); vector < whole_vectors;
       vector += kShape.loads * block_threads()) {
    Vector<Vector<Element, kVector>, kShape.loads> vectors;
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.loads; ++i) {
      // Past the end it repeats the last vector, so that no load is in a branch.
      const int source = lesser(vector + i * block_threads(), whole_vectors - 1);
      vectors[i] = job.loader.template dense<kVector>(cursor, first + source * kVector);
    }
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.loads; ++i) {
      const int target = vector + i * block_threads();
      if (target < whole_vectors) store<16>(place_of(target), vectors[i]);
    }
  }
  if (const int rest = whole_vectors * kVector + thread_index(); rest < elements) {
    place_of(whole_vectors)[thread_index()] = job.loader.template dense<1>(cursor, first + rest)[0];
  }
  sync_block();
}

// Folds `count` elements of shared memory, `stride` apart.
template <KernelShape kShape, class Reducer, class Element>
AXFOLD_DEVICE typename Reducer::State fold_slab_node(const Reducer& reducer,
                                                     const Element* elements, int stride,
                                                     int count) {
  constexpr int kVector = kShape.vector;
  if constexpr (kShape.whole_vectors) {
    const auto fold_vector = [&](int i) {
      const auto vector = load<Vector<Element, kVector>, 16>(elements + i * kVector);
      return fold_subtree<kVector>(reducer, [&](int j) { return reducer.lift(vector[j]); }, 0, 1);
    };
    return fold_few<kSlabNode / kVector>(reducer, fold_vector, count / kVector, kVector);
  } else {
    return fold_few<kSlabNode>(
        reducer, [&](int i) { return reducer.lift(elements[i * stride]); }, count);
  }
}

// Folds one node of each of a unit's kRun sequences. Their elements are small, so reading them one
// by one would take longer than loading the slab did.
template <int kRun, class Job>
AXFOLD_DEVICE void fold_interleaved_node(const Job& job, int node, int positions) {
  using Position = Vector<typename Job::Element, kRun>;
  const SideBySide<typename Job::Reducer, kRun> reducer{job.reducer};
  const auto* start = shared_memory<typename Job::Element>(0) + node * job.tiling.node_pitch;
  const auto states = [&] {
    if (positions < kSlabNode) {
      const auto leaf = [&](int first, int i) {
        return reducer.lift(load<Position, 1>(start + (first + i) * kRun));
      };
      return fold_in_batches<4, 3>(reducer, leaf, 0, positions);
    }
    const auto whole = load<Vector<Position, kSlabNode>, 16>(start);
    return fold_subtree<kSlabNode>(reducer, [&](int i) { return reducer.lift(whole[i]); }, 0, 1);
  }();
  AXFOLD_UNROLL
  for (int output = 0; output < kRun; ++output) job.node(node, output) = states[output];
}

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_slab(const Job& job) {
  using Element = typename Job::Element;
  const Tiling& tiling = job.tiling;
  const Patch patch = Patch::along_rows(tiling);
  const int run = kShape.run != 0 ? kShape.run : static_cast<int>(tiling.run.value());
  copy_slab<kShape>(job, job.loader.sequence(patch.first_output), patch.first_position * run,
                    patch.outputs * patch.positions);

  const auto fold_node = [&](int node, int output, int positions) {
    const int unit = kShape.run == 1 ? output : tiling.run.divide(output).quotient;
    const int start = unit * tiling.unit_pitch + node * tiling.node_pitch + (output - unit * run);
    return fold_slab_node<kShape>(job.reducer, shared_memory<Element>(0) + start, run, positions);
  };

  if constexpr (kShape.length != 0) {
    for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
      job.finish(patch.first_output + output, fold_node(0, output, kShape.length));
    }
  } else if constexpr (kShape.run > 1) {
    AXFOLD_KEEP_LOOP
    for (int node = thread_index(); node * kSlabNode < patch.positions; node += block_threads()) {
      fold_interleaved_node<kShape.run>(job, node, patch.positions - node * kSlabNode);
    }
    merge_and_finish(job, patch);
  } else {
    const int items = ceil_div(patch.positions, kSlabNode) * static_cast<int>(tiling.group.value());
    AXFOLD_KEEP_LOOP
    for (int item = thread_index(); item < items; item += block_threads()) {
      const auto [node, output] = tiling.group.divide(item);
      if (output >= patch.outputs) continue;
      job.node(node, output) =
          fold_node(node, output, lesser(kSlabNode, patch.positions - node * kSlabNode));
    }
    merge_and_finish(job, patch);
  }
}

}  // namespace axfold::detail::gpu
