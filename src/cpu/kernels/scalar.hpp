// Reducers over single numbers, compiled once: for what is too short to fill vectors, and for
// joining the states that lanes and tasks leave.
#pragma once

#include "cpu/kernels/leaves.hpp"

namespace axfold::detail::cpu {

inline constexpr int64 kMaxScalarLength = 255;

// Room for any state, and for any result before it is converted.
inline constexpr int64 kMaxScalarStateBytes = 160;
inline constexpr int64 kMaxResultBytes = 16;

struct ScalarLeaves {
  int64 state_bytes;
  int64 result_bytes;
  // Folds one lane of 1 to kMaxScalarLength positions.
  void (*fold)(const Parameters&, const Block&, std::byte* state);
  // Joins states `stride` bytes apart into the first. They cover `length` positions, and each but
  // the last is a subtree of `span`.
  void (*merge)(const Parameters&, std::byte* states, int64 stride, int64 span, int64 length);
  // With a length of 0 the state is not read.
  void (*finish)(const Parameters&, const std::byte* state, int64 length, std::byte* result);
  // Converts adjacent results to the fold's result type.
  void (*store)(const std::byte* results, int64 count, std::byte* to, int64 stride);
  bool (*settled)(const std::byte* state);  // null if no state ever is
  // Whether it shows that it is in range; null if none can be out of it.
  bool (*in_range)(const std::byte* state);
};

ScalarLeaves scalar_leaves(const Fold& fold, Wrapping wrapping);

// For a sum of products; see products.hpp.
decltype(ScalarLeaves::fold) multiplying_fold(DType factors);

}  // namespace axfold::detail::cpu
