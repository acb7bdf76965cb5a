// Blocks that run together and can write to each other's shared memory, as NVIDIA's do from compute
// capability 9.0 on. No other GPU is given a kernel that calls these.
#pragma once

#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// A *mailbox* is 8 bytes at an offset in shared memory, which count what its block has received.
// Unlike a barrier of the cluster, waiting for one takes no fence of the GPU.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900

AXFOLD_DEVICE uint32 shared_address(int offset) {
  return static_cast<uint32>(__cvta_generic_to_shared(axfold_shared_memory)) + offset;
}

// Sets up the first so many. No block may send before all have returned from wait_for_mailboxes.
AXFOLD_DEVICE void open_mailboxes(int count) {
  if (thread_index() < count) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
            shared_address(8 * thread_index()))
        : "memory");
  }
  __cluster_barrier_arrive_relaxed();
}

AXFOLD_DEVICE void wait_for_mailboxes() { __cluster_barrier_wait(); }

AXFOLD_DEVICE void send_word(uint32 word, int block, int offset, int mailbox) {
  asm volatile(
      "{ .reg .b32 to, box; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 box, %1, "
      "%2;"
      "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %3, [box]; }" ::"r"(
          shared_address(offset)),
      "r"(shared_address(mailbox)), "r"(block), "r"(word)
      : "memory");
}

// The whole block calls it. `parity` is that of the mailbox's earlier uses.
AXFOLD_DEVICE void receive(int mailbox, int parity, int bytes) {
  if (thread_index() == 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(mailbox)),
        "r"(bytes)
        : "memory");
  }
  for (uint32 has_all = 0; has_all == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;"
        "  selp.b32 %0, 1, 0, p; }"
        : "=r"(has_all)
        : "r"(shared_address(mailbox)), "r"(parity)
        : "memory");
  }
  sync_warp();
}

// Into the L2 cache. Both are multiples of 16.
AXFOLD_DEVICE void prefetch(const char* address, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

#else

// The tests' emulator of CUDA has one barrier for a whole cluster.
AXFOLD_DEVICE void open_mailboxes(int /*count*/) {}
AXFOLD_DEVICE void wait_for_mailboxes() { sync_block(); }
AXFOLD_DEVICE void send_word([[maybe_unused]] uint32 word, [[maybe_unused]] int block,
                             [[maybe_unused]] int offset, int /*mailbox*/) {
#if !defined(__HIP__) && !defined(__CUDA_ARCH__)
  *static_cast<uint32*>(__cluster_map_shared_rank(shared_memory<char>(offset), block)) = word;
#endif
}
AXFOLD_DEVICE void receive(int /*mailbox*/, int /*parity*/, int /*bytes*/) { sync_block(); }
AXFOLD_DEVICE void prefetch(const char* /*address*/, int /*bytes*/) {}

#endif

// To an offset in a block's shared memory.
template <class T>
AXFOLD_DEVICE void send(const T& value, int block, int offset, int mailbox) {
  const auto words = bit_cast<Vector<uint32, sizeof(T) / 4>>(value);
  AXFOLD_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(T) / 4); ++i)
    send_word(words[i], block, offset + 4 * i, mailbox);
}

}  // namespace axfold::detail::gpu
