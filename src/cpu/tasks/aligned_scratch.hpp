// A run's scratch memory: on the stack, in the caller's workspace, or else allocated.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "axfold/device.hpp"
#include "base/fail.hpp"
#include "cpu/kernels/leaves.hpp"

namespace axfold::detail::cpu {

class AlignedScratch {
 public:
  // `room` includes what aligning may skip. `prefix` starts the message if allocating fails.
  AlignedScratch(Workspace workspace, std::size_t room, std::size_t alignment,
                 std::string_view prefix = {}) {
    if (workspace.bytes < room) {
      allocated_.reset(new (std::nothrow) std::byte[room]);
      if (!allocated_) {
        fail(Error::Kind::memory, prefix, "could not allocate ", room, " bytes of workspace");
      }
      workspace.data = allocated_.get();
    }
    data_ = static_cast<std::byte*>(std::align(alignment, 0, workspace.data, room));
  }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::unique_ptr<std::byte[]> allocated_;
  std::byte* data_;
};

// Lays out a part of so many bytes after those that end at `end`, and returns its offset.
inline int64 reserve(int64& end, int64 bytes) {
  return std::exchange(end, end + round_up(bytes, kCacheLine));
}

// Scratch memory up to this size is on the caller's stack.
inline constexpr std::int64_t kInlineScratchBytes = 40 << 10;

inline std::size_t workspace_for(std::int64_t bytes, std::size_t alignment) {
  return bytes <= kInlineScratchBytes ? 0 : static_cast<std::size_t>(bytes) + alignment;
}

// Calls body(scratch).
template <std::size_t kAlignment, class Body>
void with_scratch(Workspace workspace, std::int64_t bytes, std::string_view prefix,
                  const Body& body) {
  const std::size_t room = workspace_for(bytes, kAlignment);
  if (room > 0) return body(AlignedScratch(workspace, room, kAlignment, prefix).data());
  alignas(kAlignment) std::byte scratch[kInlineScratchBytes];
  body(scratch);
}

}  // namespace axfold::detail::cpu
