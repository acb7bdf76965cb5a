// Stores the results of some slices of one sequence.
#pragma once

#include "axfold/detail/gpu/scan/jobs.hpp"
#include "axfold/detail/gpu/storer.hpp"

namespace axfold::detail::gpu {

// The first `count` of them, from slice `first` on, and `step` slices apart.
template <class T, int kRank, int kAlignment, class Result, int kCount, class Index>
AXFOLD_DEVICE void put_slices(const ArrayStorer<T, kRank, kAlignment>& storer,
                              const SliceOutputs::Output* output, int64 sequence, Index first,
                              int step, Index count, const Vector<Result, kCount>& results) {
  constexpr int64 kSize = sizeof(T);
  const auto stored = vector_of<kCount>([&](int i) { return to_result<T>(results[i]); });
  char* const to = storer.data + storer.outputs.offset(sequence) + first * output->stride;
  if constexpr (kCount > 1) {
    constexpr int kVectorAlignment = lesser<int>(kCount * kSize, 16);
    char* const lowest = step > 0 ? to : to - (kCount - 1) * kSize;
    if ((step == 1 || step == -1) && count >= kCount && output->stride == kSize &&
        reinterpret_cast<uint64>(lowest) % kVectorAlignment == 0) {
      return store<kVectorAlignment>(lowest, vector_of<kCount>([&](int i) {
                                       return detail::select(step > 0, stored[i],
                                                             stored[kCount - 1 - i]);
                                     }));
    }
  }
  AXFOLD_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (i < count) store<kAlignment>(to + i * (step * output->stride), stored[i]);
  }
}

template <class First, class Second, class Result, int kCount, class Index>
AXFOLD_DEVICE void put_slices(const PairStorer<First, Second>& storer,
                              const SliceOutputs::Output* output, int64 sequence, Index first,
                              int step, Index count, const Vector<Result, kCount>& results) {
  put_slices(storer.first, output + 1, sequence, first, step, count,
             vector_of<kCount>([&](int i) { return results[i].first; }));
  put_slices(storer.second, output, sequence, first, step, count,
             vector_of<kCount>([&](int i) { return results[i].second; }));
}

}  // namespace axfold::detail::gpu
