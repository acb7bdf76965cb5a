// Folds within one thread, in registers. A stack in local memory would be written through to the
// L2 cache, and cost as much traffic as the input does.
#pragma once

#include "axfold/detail/gpu/job.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// The state of a subtree's elements. A reducer may know a quicker way to it than by its joins.
template <class Reducer, class Element, int kCount>
AXFOLD_DEVICE typename Reducer::State fold_vector(const Reducer& reducer,
                                                  const Vector<Element, kCount>& elements) {
  if constexpr (requires { reducer.fold_vector(elements); }) {
    return reducer.fold_vector(elements);
  } else if constexpr (requires { reducer.second; }) {  // several, in Both
    return {gpu::fold_vector(reducer.first, elements), gpu::fold_vector(reducer.second, elements)};
  } else {
    return fold_subtree<kCount>(reducer, [&](int i) { return reducer.lift(elements[i]); }, 0, 1);
  }
}

// kCount sequences folded in step.
template <class Reducer, int kCount>
struct SideBySide {
  using State = Vector<typename Reducer::State, kCount>;

  const Reducer& reducer;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE State lift(const Vector<Element, kCount>& elements) const {
    return vector_of<kCount>([&](int i) { return reducer.lift(elements[i]); });
  }

  template <Integer T, int kPositions>
    requires(sizeof(T) <= 2)
  [[nodiscard]] AXFOLD_DEVICE State
  fold_vector(const Vector<Vector<T, kCount>, kPositions>& rows) const {
    return vector_of<kCount>([&](int i) {
      return gpu::fold_vector(reducer, vector_of<kPositions>([&](int j) { return rows[j][i]; }));
    });
  }

  template <class AnySizes>
  [[nodiscard]] AXFOLD_DEVICE State join(const State& a, const State& b,
                                         const AnySizes& sizes) const {
    return vector_of<kCount>([&](int i) { return detail::combine(reducer, a[i], b[i], sizes); });
  }
};

// Folds up to kCount nodes from `first` on, which each stand for `span` of the `positions` that
// remain. node(i) gets constants, and with no positions it gets just the first.
template <int kCount, class Reducer, class Node, class Size>
AXFOLD_DEVICE typename Reducer::State fold_up_to(const Reducer& reducer, const Node& node,
                                                 int first, Size span, Size positions) {
  if constexpr (kCount == 1) {
    return node(first);
  } else {
    constexpr int kHalf = kCount / 2;
    const auto left = fold_up_to<kHalf>(reducer, node, first, span, positions);
    const Size rest = positions - kHalf * span;
    if (rest <= 0) return left;
    const auto right = fold_up_to<kHalf>(reducer, node, first + kHalf, span, rest);
    return combine_up_to(reducer, left, right, kHalf * span, rest);
  }
}

// Folds `count` elements, or kBatch if those are fewer. In a whole batch, load(i) gets constants.
template <int kBatch, class Reducer, class Load>
AXFOLD_DEVICE typename Reducer::State fold_batch(const Reducer& reducer, const Load& load,
                                                 int count) {
  if (count >= kBatch) return gpu::fold_vector(reducer, vector_of<kBatch>(load));
  return fold_few<kBatch / 2>(reducer, [&](int i) { return reducer.lift(load(i)); }, count);
}

// Folds the positions from `first` to `end`, or the first kBatch << kDepth of them.
// batch(first, count) is the state of `count` positions, or of kBatch if those are fewer.
//
// Each level is a loop over its two halves, so the code of a batch is there only once.
template <int kBatch, int kDepth, class Reducer, class Batch>
AXFOLD_DEVICE typename Reducer::State fold_in_batches(const Reducer& reducer, const Batch& batch,
                                                      int first, int end) {
  if constexpr (kDepth == 0) {
    return batch(first, end - first);
  } else {
    constexpr int kHalf = kBatch << (kDepth - 1);
    const int middle = first + kHalf;
    typename Reducer::State left{};
    typename Reducer::State latest{};
    AXFOLD_KEEP_LOOP
    for (int start = first;; start = middle) {
      latest = fold_in_batches<kBatch, kDepth - 1>(reducer, batch, start, end);
      if (start == middle || end <= middle) break;
      left = latest;
    }
    if (end <= middle) return latest;
    return combine_up_to(reducer, left, latest, kHalf, end - middle);
  }
}

}  // namespace axfold::detail::gpu
