// CUDA's or HIP's built-ins for the host compiler, included ahead of every emulated kernel. One
// thread runs at a time and yields only in a barrier or a shuffle, so atomics and fences need no
// instructions.
#pragma once

#include "interface.hpp"

extern "C"
    __attribute__((visibility("default"))) axfold::emulator::Interface axfold_emulated_kernel;

#define __global__
#define __device__
#define __host__
#define __shared__
#define __launch_bounds__(...)

#define threadIdx (axfold_emulated_kernel.thread)
#define blockIdx (axfold_emulated_kernel.block)
#define blockDim (axfold_emulated_kernel.threads)
#define gridDim (axfold_emulated_kernel.blocks)

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// Turns the kernel's declaration of an array into one of this pointer, so that the emulator can
// put shared memory right before an unmapped page.
uint4 (*axfold_shared_pointer)[];
#define axfold_shared_memory (*axfold_shared_pointer)

inline void __syncthreads() { axfold_emulated_kernel.meet_block(false); }

inline int __syncthreads_or(int vote) { return axfold_emulated_kernel.meet_block(vote != 0); }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __ffs(int word) { return __builtin_ffs(word); }

inline int __popcll(unsigned long long word) { return __builtin_popcountll(word); }
inline int __ffsll(long long word) { return __builtin_ffsll(word); }

template <class T>
T atomicAdd(T* address, decltype(T{}) value) {
  const T old = *address;
  *address = old + value;
  return old;
}

#if defined(__HIP__)

inline unsigned __shfl_xor(unsigned value, int lane_mask) {
  return axfold_emulated_kernel.shuffle_xor(value, lane_mask);
}

inline unsigned __shfl(unsigned value, int source, int lanes) {
  return axfold_emulated_kernel.shuffle_xor(value, (threadIdx.x ^ source) % lanes);
}

inline unsigned long __ballot(bool vote) { return axfold_emulated_kernel.ballot(vote); }
inline unsigned __lane_id() { return threadIdx.x % AXFOLD_WAVEFRONT; }

#define __builtin_amdgcn_wave_barrier() __shfl_xor(0, 0)
#define __builtin_amdgcn_fence(order, scope)
#define __hip_atomic_fetch_add(address, value, order, scope) atomicAdd(address, value)
#define __hip_atomic_store(address, value, order, scope) (*(address) = (value))

#else

#define __grid_constant__

inline unsigned __shfl_xor_sync(unsigned long /*mask*/, unsigned value, int lane_mask) {
  return axfold_emulated_kernel.shuffle_xor(value, lane_mask);
}

inline unsigned __shfl_sync(unsigned /*mask*/, unsigned value, int source, int lanes) {
  return axfold_emulated_kernel.shuffle_xor(value, (threadIdx.x ^ source) % lanes);
}

inline void __syncwarp() { __shfl_xor_sync(0, 0, 0); }

inline unsigned long __ballot_sync(unsigned long /*mask*/, bool vote) {
  return axfold_emulated_kernel.ballot(vote);
}

inline void* __cluster_map_shared_rank(void* shared, unsigned block) {
  return axfold_emulated_kernel.in_block_of_cluster(shared, block);
}

inline void __threadfence() {}

inline unsigned atomicInc(unsigned* address, unsigned limit) {
  const unsigned old = *address;
  *address = old >= limit ? 0 : old + 1;
  return old;
}

template <class T>
T __ldg(const T* address) {
  const T& value = *address;  // Clang checks the alignment of a reference, but not of a copy.
  return value;
}

template <class T>
T __ldcg(const T* address) {
  return __ldg(address);
}

#endif

namespace axfold::emulator {

template <class Arguments>
Arguments parameter_of(void (*kernel)(Arguments));

// The stand-in compiler appends a line that defines `axfold_emulated_kernel` with this.
template <auto kKernel, class Arguments = decltype(parameter_of(kKernel))>
constexpr Interface interface_of() {
  static_assert(sizeof(Arguments) <= 4096, "CUDA limits a kernel's parameters to 4 KiB");
  return {
      .run_thread = [](const void* bytes) { kKernel(*static_cast<const Arguments*>(bytes)); },
      .argument_bytes = sizeof(Arguments),
      .set_shared_memory =
          [](void* memory) { axfold_shared_pointer = static_cast<uint4(*)[]>(memory); },
  };
}

}  // namespace axfold::emulator
