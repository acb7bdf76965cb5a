// Folds across the threads of a warp or a block, in axfold's order, for use in your own kernels.
// Needs nvcc or hipcc, and no library. See docs/nvcc.md.
#pragma once

#include "axfold/detail/nvcc/boxed.cuh"

namespace axfold {
namespace detail::gpu {

AXFOLD_DEVICE int flat_thread_index() {
  return static_cast<int>((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}

AXFOLD_DEVICE uint32 first_lanes(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }

// The value that lane `source` of each kLanes has.
template <int kLanes, class T>
AXFOLD_DEVICE Boxed<T> from_lane(const Boxed<T>& value, int source, uint32 members) {
  uint32 words[ceil_div<int>(sizeof(T), 4)] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  AXFOLD_UNROLL
  for (uint32& word : words) word = word_of_lane<kLanes>(word, source, members);
  Boxed<T> received;
  __builtin_memcpy(&received, words, sizeof(T));
  return received;
}

// Lane 0 gets the fold of the first `valid` lanes. Only joins that are in the tree are made.
template <int kLanes, class T, class Join>
AXFOLD_DEVICE Boxed<T> fold_lanes(Boxed<T> value, const Join& join, int lane, int valid,
                                  uint32 members) {
  AXFOLD_UNROLL
  for (int span = 1; span < kLanes; span *= 2) {
    const Boxed<T> right = from_lane<kLanes, T>(value, lane + span, members);
    if (lane % (2 * span) == 0 && lane + span < valid) {
      value = gpu::box<T>(gpu::call(join, unbox(value), unbox(right)));
    }
  }
  return value;
}

}  // namespace detail::gpu

// Folds the values of the first `valid` of kLanes neighbouring lanes, and returns the result to all
// of them. All kLanes call it with the same `valid`, at least 1; other lanes of the warp need not.
template <int kLanes = 32, class T, class Join>
AXFOLD_DEVICE T warp_fold(const T& value, const Join& join, int valid = kLanes) {
  static_assert(kLanes >= 1 && kLanes <= 32 && (kLanes & (kLanes - 1)) == 0,
                "warp_fold takes 1, 2, 4, 8, 16 or 32 lanes");
  using namespace detail::gpu;
  const int in_warp = flat_thread_index() % 32;
  const int lane = in_warp % kLanes;
  const unsigned members = first_lanes(kLanes) << (in_warp - lane);
  return unbox(from_lane<kLanes, T>(
      fold_lanes<kLanes, T>(detail::gpu::box(value), join, lane, valid, members), 0, members));
}

// Folds the values of a block's first `valid` threads, x running fastest, and returns the result to
// all. The whole block, of any size, calls it with the same `valid`, at least 1. It synchronises
// the block, keeps 33 values in shared memory of its own, and can be called again at once.
template <class T, class Join>
AXFOLD_DEVICE T block_fold(const T& value, const Join& join, int valid = 1024) {
  using namespace detail::gpu;
  __shared__ Boxed<T> of_warps[32];
  __shared__ Boxed<T> of_block;
  const auto threads = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  const int thread = flat_thread_index();
  const int lane = thread % 32;
  const int before = thread - lane;
  const unsigned members = first_lanes(threads - before);
  valid = detail::lesser(valid, threads);

  Boxed<T> state = fold_lanes<32, T>(detail::gpu::box(value), join, lane, valid - before, members);
  if (lane == 0) of_warps[thread / 32] = state;
  sync_block();
  if (before == 0) {
    const int warps = detail::ceil_div(valid, 32);
    if (lane < warps) state = of_warps[lane];
    state = fold_lanes<32, T>(state, join, lane, warps, members);
    if (lane == 0) of_block = state;
  }
  sync_block();
  return unbox(of_block);
}

}  // namespace axfold
