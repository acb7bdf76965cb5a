// Large scratch memory, of which the process keeps one block for the next call. Clearing new pages
// would take a third of some calls' time. The system may take a kept block's pages back at any
// time.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <memory>

#include "axfold/array.hpp"

namespace axfold::detail::cpu {

class KeptMemory {
 public:
  explicit KeptMemory(std::size_t bytes)
      : block_(is_kept(bytes) ? kept().exchange(nullptr) : nullptr) {
    if (block_ && size() < bytes) block_.reset();
    if (!block_) block_ = std::make_unique<Array>(Dims{bytes}, DType::uint8);
    data_ = block_->mutable_data();
  }
  KeptMemory(const KeptMemory&) = delete;
  KeptMemory& operator=(const KeptMemory&) = delete;

  ~KeptMemory() {
    constexpr std::size_t kHugePage = 2 << 20;
    std::size_t bytes = size();
    if (!is_kept(bytes)) return;
    void* first = data();
    std::align(kHugePage, kHugePage, first, bytes);
    madvise(first, bytes / kHugePage * kHugePage, MADV_FREE);
    block_.reset(kept().exchange(block_.release()));
  }

  [[nodiscard]] void* data() const { return data_; }

 private:
  // malloc keeps smaller blocks by itself.
  static bool is_kept(std::size_t bytes) { return bytes >= 32 << 20 && bytes <= 128 << 20; }

  static std::atomic<Array*>& kept() {
    static constinit std::atomic<Array*> block = nullptr;
    return block;
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(block_->size()); }

  std::unique_ptr<Array> block_;
  void* data_;
};

}  // namespace axfold::detail::cpu
