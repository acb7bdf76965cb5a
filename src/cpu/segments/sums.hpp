// Sums of floats, one range at a time and in the order of memory. They are so cheap that sorting
// ranges of middling length into batches would cost more than adding them up.
#pragma once

#include "cpu/kernels/leaves.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::cpu {

inline constexpr int64 kLongestSum = 4096;

// A sum reads whole blocks, and so up to this many bytes too far.
inline constexpr int64 kSumBlockBytes = 128;

// Writes the state of 1 to kLongestSum adjacent elements.
using RangeSum = void (*)(const std::byte* elements, int64 count, std::byte* state);

// Null unless the problem's one state is the sum of its input's adjacent elements, in their type.
RangeSum find_range_sum(const Problem& problem);

}  // namespace axfold::detail::cpu
