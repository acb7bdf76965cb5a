// A run's scratch memory: in the caller's workspace, or else allocated.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <string_view>

#include "axfold/device.hpp"
#include "base/fail.hpp"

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

}  // namespace axfold::detail::cpu
