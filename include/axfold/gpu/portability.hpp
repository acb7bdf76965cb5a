// All that kernels need from the GPU. No other header names a compiler built-in.
#pragma once

#include "axfold/detail/core.hpp"

#define AXFOLD_DEVICE __device__ inline __attribute__((always_inline))

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define AXFOLD_KEEP_LOOP _Pragma("unroll 1")
#else
#define AXFOLD_KEEP_LOOP
#endif

extern __shared__ uint4 axfold_shared_memory[];

namespace axfold::detail::gpu {

AXFOLD_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
AXFOLD_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
AXFOLD_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }

// The block's dynamic shared memory, from a byte offset on.
template <class T>
AXFOLD_DEVICE T* shared_memory(int offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(axfold_shared_memory) + offset);
}

AXFOLD_DEVICE void sync_block() { __syncthreads(); }

// The word of the lane whose number differs in `lane_bits`. The whole warp must call it.
AXFOLD_DEVICE uint32 exchange_word(uint32 word, int lane_bits) {
  return __shfl_xor_sync(0xFFFFFFFFU, word, lane_bits);
}

// The unsigned type that one instruction loads or stores kBytes as.
template <int kBytes>
using Word = If<kBytes == 16, uint4,
                If<kBytes == 8, uint2, If<kBytes == 4, uint32, If<kBytes == 2, uint16, uint8>>>>;

// From memory that nothing writes while the kernel runs.
template <int kBytes>
AXFOLD_DEVICE Word<kBytes> load_input_word(const char* address) {
  return __ldg(reinterpret_cast<const Word<kBytes>*>(address));
}

// From memory that another block of this kernel wrote.
template <int kBytes>
AXFOLD_DEVICE Word<kBytes> load_published(const void* address) {
  return __ldcg(static_cast<const Word<kBytes>*>(address));
}

// The whole block calls it, and `expected` blocks share the counter, which starts and ends at 0.
// True in the last of them, which then sees what all of them wrote before.
AXFOLD_DEVICE bool is_last_to_arrive(uint32* counter, int expected) {
  sync_block();
  bool last = false;
  if (thread_index() == 0) {
    const auto others = static_cast<uint32>(expected - 1);
    __threadfence();
    last = atomicInc(counter, others) == others;
    if (last) __threadfence();
  }
  return __syncthreads_or(static_cast<int>(last)) != 0;
}

}  // namespace axfold::detail::gpu
