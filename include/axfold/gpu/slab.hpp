// Short or narrow sequences of a dense array, laid out as [unit][position][run]. Their own loads
// would waste most of each memory transaction, so a block copies one contiguous slab to shared
// memory, and each thread folds nodes from there. A slab is several whole units, or a chunk of one.
#pragma once

#include "axfold/gpu/grid.hpp"
#include "axfold/gpu/memory.hpp"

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

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_slab(const Job& job) {
  using Element = typename Job::Element;
  const Tiling& tiling = job.tiling;
  const Patch patch = Patch::along_rows(tiling);
  const int run = kShape.single_column ? 1 : static_cast<int>(tiling.run.value());
  copy_slab<kShape>(job, job.loader.sequence(patch.first_output), patch.first_position * run,
                    patch.outputs * patch.positions);

  const auto fold_node = [&](int node, int output, int positions) {
    const int unit = kShape.single_column ? output : tiling.run.divide(output).quotient;
    const int start = unit * tiling.unit_pitch + node * tiling.node_pitch + (output - unit * run);
    return fold_slab_node<kShape>(job.reducer, shared_memory<Element>(0) + start, run, positions);
  };

  if constexpr (kShape.length != 0) {
    for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
      job.finish(patch.first_output + output, fold_node(0, output, kShape.length));
    }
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
