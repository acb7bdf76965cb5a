// Folds within one thread, in registers. A stack in local memory would be written through to the
// L2 cache, and cost as much traffic as the input does.
#pragma once

#include "axfold/gpu/job.hpp"

namespace axfold::detail::gpu {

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
