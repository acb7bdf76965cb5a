// Large blocks of the CPU's memory, for results and scratch. The system faults new pages in and
// clears them, which takes longer than computing many a result.
#pragma once

#include <cstddef>

namespace axfold::detail {

// For new memory that is about to be filled.
void prefer_huge_pages(void* data, std::size_t bytes);

// Whether the process keeps a freed block of this size for the next call. It keeps one at most, and
// the system may take its pages back at any time. malloc keeps smaller blocks by itself.
constexpr bool is_worth_keeping(std::size_t bytes) {
  return bytes >= 32 << 20 && bytes <= 128 << 20;
}

// The kept block if it has this size or up to a quarter more, or else a new one, or null. It starts
// a cache line, and is from malloc's heap.
void* take_block(std::size_t bytes);

// Keeps or frees any block from that heap.
void release_block(void* block, std::size_t bytes);

}  // namespace axfold::detail
