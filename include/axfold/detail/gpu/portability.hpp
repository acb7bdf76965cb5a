// All that kernels need from the GPU, in CUDA and in HIP. No kernel names a compiler built-in.
#pragma once

#include "axfold/detail/core/basics.hpp"

#if defined(__HIP__) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif

#define AXFOLD_DEVICE __device__ inline __attribute__((always_inline))
#define AXFOLD_DEVICE_OUT_OF_LINE __device__ __attribute__((noinline))

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define AXFOLD_KEEP_LOOP _Pragma("unroll 1")
#else
#define AXFOLD_KEEP_LOOP
#endif

// For a kernel's parameter, which is then read where it lies. HIP's always are.
#if defined(__HIP__)
#define AXFOLD_GRID_CONSTANT const
#else
#define AXFOLD_GRID_CONSTANT const __grid_constant__
#endif

extern __shared__ uint4 axfold_shared_memory[];

namespace axfold::detail::gpu {

AXFOLD_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
AXFOLD_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
AXFOLD_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
AXFOLD_DEVICE int grid_blocks() { return static_cast<int>(gridDim.x); }

AXFOLD_DEVICE int count_bits(uint32 word) { return __popc(word); }
AXFOLD_DEVICE int count_bits(uint64 word) { return __popcll(word); }
AXFOLD_DEVICE int lowest_bit(uint32 word) { return __ffs(static_cast<int>(word)) - 1; }
AXFOLD_DEVICE int lowest_bit(uint64 word) { return __ffsll(static_cast<long long>(word)) - 1; }

// The block's dynamic shared memory, from a byte offset on.
template <class T>
AXFOLD_DEVICE T* shared_memory(int offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(axfold_shared_memory) + offset);
}

AXFOLD_DEVICE void sync_block() { __syncthreads(); }

// The same barrier, and whether the condition holds in any thread.
AXFOLD_DEVICE bool any_in_block(bool is_true) {
  return __syncthreads_or(static_cast<int>(is_true)) != 0;
}

// The word of the lane whose number differs in `lane_bits`. The whole warp must call it.
AXFOLD_DEVICE uint32 exchange_word(uint32 word, int lane_bits) {
#if defined(__HIP__)
  return __shfl_xor(word, lane_bits);
#else
  return __shfl_xor_sync(0xFFFFFFFFU, word, lane_bits);
#endif
}

// As one instruction. Of `?:` beside a shuffle the compiler may make two branches with a shuffle in
// each, and those meet far more slowly.
AXFOLD_DEVICE uint32 select_word(bool condition, uint32 if_true, uint32 if_false) {
#if defined(__CUDA_ARCH__)
  asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; selp.b32 %0, %2, %0, p; }"
      : "+r"(if_false)
      : "r"(static_cast<int>(condition)), "r"(if_true));
  return if_false;
#else
  return condition ? if_true : if_false;
#endif
}

// The word of lane `source` of each kLanes. `members` has a bit for each lane that calls it.
template <int kLanes>
AXFOLD_DEVICE uint32 word_of_lane(uint32 word, int source, [[maybe_unused]] uint32 members) {
#if defined(__HIP__)
  return __shfl(word, source & (kLanes - 1), kLanes);
#else
  return __shfl_sync(members, word, source, kLanes);
#endif
}

// A bit for each lane of the warp, all of which must call it. A wavefront of 64 lanes can serve as
// two warps of 32, which need not take the same branches.
template <int kWarpSize>
AXFOLD_DEVICE uint64 vote(bool is_true) {
#if defined(__HIP__)
  const uint64 wavefront = __ballot(is_true);
  return kWarpSize == 64 ? wavefront : static_cast<uint32>(wavefront >> (__lane_id() & 32));
#else
  return __ballot_sync(0xFFFFFFFFU, is_true);
#endif
}

// The unsigned type that one instruction loads or stores kBytes as.
template <int kBytes>
using Word = If<kBytes == 16, uint4,
                If<kBytes == 8, uint2, If<kBytes == 4, uint32, If<kBytes == 2, uint16, uint8>>>>;

// A kernel that may be started before the one ahead of it has ended calls this before it touches
// global memory.
AXFOLD_DEVICE void wait_for_earlier_kernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// After that wait: lets the next kernel start beside this one, if it may be started early.
AXFOLD_DEVICE void admit_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class T>
AXFOLD_DEVICE T* in_global_memory(T* address) {
#if defined(__CUDA_ARCH__)
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

// Not a read-only load, which a compiler may move ahead of a wait.
template <int kBytes>
AXFOLD_DEVICE Word<kBytes> load_input_word(const char* address) {
  return *reinterpret_cast<const Word<kBytes>*>(in_global_memory(address));
}

// Starts to fetch what will be read soon. The address need not be valid.
AXFOLD_DEVICE void expect_load([[maybe_unused]] const char* address) {
#if defined(__CUDA_ARCH__)
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

// Keeps the compiler from putting off earlier loads until their values are used.
AXFOLD_DEVICE void issue_loads() { asm volatile("" ::: "memory"); }

// The same word, of which the compiler then knows nothing.
AXFOLD_DEVICE uint32 opaque_word(uint32 word) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(word));
#endif
  return word;
}

// If `is_wanted`, starts to copy 16 aligned bytes of input to a byte offset in shared memory, past
// the registers where the GPU can. With kWithItsLine, the L2 cache fetches all 128 bytes around.
template <bool kWithItsLine = false>
AXFOLD_DEVICE void start_copy(bool is_wanted, int offset, const char* input) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto base = static_cast<int>(__cvta_generic_to_shared(axfold_shared_memory));
  // As a branch, the condition would keep one copy's address from being computed beside the next's.
  asm volatile(
      "{ .reg .pred alone, in_line; setp.ne.b32 alone, %0, 0; setp.ne.b32 in_line, %1, 0;"
      "  @alone cp.async.cg.shared.global [%2], [%3], 16;"
      "  @in_line cp.async.cg.shared.global.L2::128B [%2], [%3], 16; }" ::"r"(
          static_cast<int>(is_wanted && !kWithItsLine)),
      "r"(static_cast<int>(is_wanted && kWithItsLine)), "r"(base + offset), "l"(input)
      : "memory");
#else
  if (is_wanted) *shared_memory<Word<16>>(offset) = load_input_word<16>(input);
#endif
}

// Waits for the copies that this thread has started.
AXFOLD_DEVICE void finish_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// From memory that another block of this kernel wrote, after arriving last.
template <int kBytes>
AXFOLD_DEVICE Word<kBytes> load_published(const void* address) {
#if defined(__HIP__)
  return *static_cast<const Word<kBytes>*>(address);
#else
  return __ldcg(static_cast<const Word<kBytes>*>(address));
#endif
}

// Of a word that other blocks use meanwhile. Neither orders any other access.
AXFOLD_DEVICE uint64 load_latest(const uint64* word) {
  return *static_cast<const volatile uint64*>(word);
}
AXFOLD_DEVICE uint64 add_at_once(uint64* word, uint64 value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(word), value);
}

// In shared memory.
AXFOLD_DEVICE void count_at_once(int32* count) { atomicAdd(count, 1); }

// A number for the block, such that all with lower ones have started and so may be waited for.
// No vendor promises to start blocks in order, so they count themselves, from zero.
AXFOLD_DEVICE int number_in_starting_order(uint64* started, int& shared) {
  if (thread_index() == 0) shared = static_cast<int>(add_at_once(started, 1));
  sync_block();
  return shared;
}

#if defined(__HIP__)

// AMD's caches are not coherent between compute units, nor from gfx942 on between dies. So every
// thread writes back before its block or warp counts itself, and invalidates before it reads.
AXFOLD_DEVICE void publish_writes() { __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent"); }

AXFOLD_DEVICE void fence() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }
AXFOLD_DEVICE bool see_published_if(bool is_last) {
  if (is_last) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  return is_last;
}

// It adds, since PCIe has no increment that wraps, and the counter may be in the host's memory.
AXFOLD_DEVICE bool is_last_thread_to_arrive(uint32* counter, int expected) {
  const uint32 earlier =
      __hip_atomic_fetch_add(counter, 1U, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
  const bool last = earlier == static_cast<uint32>(expected - 1);
  if (last) __hip_atomic_store(counter, 0U, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return last;
}

// Its lanes run in step, so this only keeps the compiler from moving code and accesses across it.
AXFOLD_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

#else

// In CUDA a barrier extends one thread's ordering to the others.
AXFOLD_DEVICE void publish_writes() {}
AXFOLD_DEVICE void fence() { __threadfence(); }
AXFOLD_DEVICE bool see_published_if(bool is_last) { return is_last; }

AXFOLD_DEVICE bool is_last_thread_to_arrive(uint32* counter, int expected) {
  const auto others = static_cast<uint32>(expected - 1);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  uint32 earlier = 0;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(counter), "r"(others)
               : "memory");
  return earlier == others;
#else
  __threadfence();
  const bool last = atomicInc(counter, others) == others;
  if (last) __threadfence();
  return last;
#endif
}

AXFOLD_DEVICE void sync_warp() { __syncwarp(); }

#endif

// `expected` blocks share the counter, which starts and ends at 0. True in the last of them, which
// then sees what all of them wrote or saw before.
AXFOLD_DEVICE bool is_last_to_arrive(uint32* counter, int expected) {
  publish_writes();
  sync_block();
  const bool last = thread_index() == 0 && is_last_thread_to_arrive(counter, expected);
  return see_published_if(any_in_block(last));
}

// A block that waits then sees what the finished ones wrote. They must have started before it.
AXFOLD_DEVICE void count_as_finished(uint64* finished) {
  publish_writes();
  sync_block();
  if (thread_index() != 0) return;
  fence();
  add_at_once(finished, 1);
}

AXFOLD_DEVICE void wait_for_finished(const uint64* finished, int64 blocks) {
  if (thread_index() == 0) {
    while (load_latest(finished) != static_cast<uint64>(blocks)) {
    }
    fence();
  }
  sync_block();
  see_published_if(true);
}

// As is_last_to_arrive, for whole warps.
template <int kWarpSize>
AXFOLD_DEVICE bool is_last_warp_to_arrive(uint32* counter, int expected) {
  publish_writes();
  sync_warp();
  const bool last = thread_index() % kWarpSize == 0 && is_last_thread_to_arrive(counter, expected);
  sync_warp();
  return see_published_if(vote<kWarpSize>(last) != 0);
}

}  // namespace axfold::detail::gpu
