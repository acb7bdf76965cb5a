// Folds within one thread, in registers. A stack in local memory would be written through to the
// L2 cache, and cost as much traffic as the input does.
#pragma once

#include "axfold/gpu/job.hpp"
#include "axfold/gpu/memory.hpp"

namespace axfold::detail::gpu {

// kCount sequences folded in step.
template <class Reducer, int kCount>
struct SideBySide {
  using State = Vector<typename Reducer::State, kCount>;

  const Reducer& reducer;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE State lift(const Vector<Element, kCount>& elements) const {
    State lifted;
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) lifted[i] = reducer.lift(elements[i]);
    return lifted;
  }

  template <class AnySizes>
  [[nodiscard]] AXFOLD_DEVICE State join(const State& a, const State& b,
                                         const AnySizes& sizes) const {
    State joined;
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) joined[i] = detail::combine(reducer, a[i], b[i], sizes);
    return joined;
  }
};

// Folds the elements from `first` to `end`, or the first kBatch << kDepth of them. leaf(first, i)
// is the state of element first + i, where i is a constant under kBatch.
//
// Each level is a loop over its two halves, so the code of a batch is there only once.
template <int kBatch, int kDepth, class Reducer, class Leaf>
AXFOLD_DEVICE typename Reducer::State fold_in_batches(const Reducer& reducer, const Leaf& leaf,
                                                      int first, int end) {
  if constexpr (kDepth == 0) {
    const auto batch_leaf = [&](int i) { return leaf(first, i); };
    if (end - first >= kBatch) return fold_subtree<kBatch>(reducer, batch_leaf, 0, 1);
    return fold_few<kBatch / 2>(reducer, batch_leaf, end - first);
  } else {
    constexpr int kHalf = kBatch << (kDepth - 1);
    const int middle = first + kHalf;
    typename Reducer::State left{};
    typename Reducer::State latest{};
    AXFOLD_KEEP_LOOP
    for (int start = first;; start = middle) {
      latest = fold_in_batches<kBatch, kDepth - 1>(reducer, leaf, start, end);
      if (start == middle || end <= middle) break;
      left = latest;
    }
    if (end <= middle) return latest;
    return combine_up_to(reducer, left, latest, kHalf, end - middle);
  }
}

}  // namespace axfold::detail::gpu
