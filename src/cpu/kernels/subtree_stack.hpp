// The sizes of subtrees: powers of two, and the binary counter that joins them in the tree's order.
#pragma once

#include <bit>

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::cpu {

inline int64 bit_floor(int64 x) {
  return static_cast<int64>(std::bit_floor(static_cast<uint64>(x)));
}
inline int64 bit_ceil(int64 x) { return static_cast<int64>(std::bit_ceil(static_cast<uint64>(x))); }

// How many levels a stack needs to count up to `length`.
inline int64 levels_for(int64 length) {
  return static_cast<int64>(std::bit_width(static_cast<uint64>(length)));
}

// The sizes of the subtrees that wait for their right neighbours. The caller keeps their states.
// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): sizes past the depth are never read
class SubtreeStack {
 public:
  // The level for the next subtree's states.
  [[nodiscard]] int64 depth() const { return depth_; }

  // Calls join(level, left size, right size) to join the next level into that one: while the two
  // have one size, or after the last subtree until one is left.
  template <class Join>
  AXFOLD_INLINE void push(int64 size, bool is_last, const Join& join) {
    for (; depth_ > 0 && (is_last || sizes_[depth_ - 1] == size); size += sizes_[depth_]) {
      --depth_;
      join(depth_, sizes_[depth_], size);
    }
    sizes_[depth_++] = size;
  }

 private:
  int64 sizes_[64];
  int64 depth_ = 0;
};

}  // namespace axfold::detail::cpu
