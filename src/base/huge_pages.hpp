#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace axfold::detail {

// For new memory that results will fill. Faulting it in small pages takes longer than computing
// them.
inline void prefer_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  std::align(kHugePage, kHugePage, data, bytes);
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace axfold::detail
