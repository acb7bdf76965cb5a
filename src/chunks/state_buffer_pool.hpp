// Memory for buffers of one size. It is used again in the order of one stream, so a steady flow of
// chunks allocates none.
#pragma once

#include <memory>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/detail/host/subtrees.hpp"

namespace axfold::detail {

class StateBufferPool : public std::enable_shared_from_this<StateBufferPool> {
 public:
  StateBufferPool(int64 buffer_bytes, Place place);

  // With any contents, and null if buffers have no bytes. It keeps the pool alive.
  std::shared_ptr<char> take();

  // Of all its buffers, taken or not.
  [[nodiscard]] int64 bytes() const;

 private:
  void grow();

  int64 pitch_;
  Place place_;
  int64 buffers_ = 0;
  std::vector<Array> blocks_;
  std::vector<char*> unused_;
};

}  // namespace axfold::detail
