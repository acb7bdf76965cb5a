#include "base/large_blocks.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace axfold::detail {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = 2 << 20;

// There is no lock, which a fork could leave held.
constinit std::atomic<void*> kept_block = nullptr;

void advise_huge_pages_within(void* data, std::size_t bytes, int advice) {
  std::align(kHugePage, kHugePage, data, bytes);
  madvise(data, bytes / kHugePage * kHugePage, advice);
}

}  // namespace

void prefer_huge_pages(void* data, std::size_t bytes) {
  if (bytes >= 2 * kHugePage) advise_huge_pages_within(data, bytes, MADV_HUGEPAGE);
}

void* take_block(std::size_t bytes) {
  if (is_worth_keeping(bytes)) {
    void* const kept = kept_block.exchange(nullptr);
    const std::size_t room = malloc_usable_size(kept);
    if (room >= bytes && room <= bytes + bytes / 4) return kept;
    std::free(kept);
  }
  void* block = nullptr;
  if (posix_memalign(&block, kCacheLine, bytes) != 0) return nullptr;
  prefer_huge_pages(block, bytes);
  return block;
}

void release_block(void* block, std::size_t bytes) {
  if (is_worth_keeping(bytes) && reinterpret_cast<std::uintptr_t>(block) % kCacheLine == 0) {
    advise_huge_pages_within(block, bytes, MADV_FREE);
    block = kept_block.exchange(block);
  }
  std::free(block);
}

}  // namespace axfold::detail
