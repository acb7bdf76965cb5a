// Blocks that run together and can write to each other's shared memory, as NVIDIA's do from compute
// capability 9.0 on. No other GPU is given a kernel that calls these.
#pragma once

#include "axfold/detail/gpu/portability.hpp"

namespace axfold::detail::gpu {

#if !defined(__HIP__) && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900)

// The two halves of a barrier. Arriving at the start only says that the block's memory exists.
AXFOLD_DEVICE void arrive_at_start_of_cluster() { __cluster_barrier_arrive_relaxed(); }
AXFOLD_DEVICE void arrive_in_cluster() { __cluster_barrier_arrive(); }
AXFOLD_DEVICE void wait_for_cluster() { __cluster_barrier_wait(); }

// The same place in another block's shared memory.
AXFOLD_DEVICE void* in_block_of_cluster(void* shared, int block) {
  return __cluster_map_shared_rank(shared, static_cast<unsigned>(block));
}

// Into the L2 cache. Both are multiples of 16.
AXFOLD_DEVICE void prefetch([[maybe_unused]] const char* address, [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__)
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

#else

AXFOLD_DEVICE void arrive_at_start_of_cluster() {}
AXFOLD_DEVICE void arrive_in_cluster() {}
AXFOLD_DEVICE void wait_for_cluster() {}
AXFOLD_DEVICE void* in_block_of_cluster(void* shared, int /*block*/) { return shared; }
AXFOLD_DEVICE void prefetch(const char* /*address*/, int /*bytes*/) {}

#endif

}  // namespace axfold::detail::gpu
