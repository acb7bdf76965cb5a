// How a kernel reads each input.
#pragma once

#include "axfold/detail/gpu/access.hpp"
#include "axfold/detail/gpu/choose.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::gpu {

struct InputAccess {
  Operand operand;
  Placement placement;  // for an address that is a multiple of 16
  // The operand is one long sequence, in the order of a dense array's memory; see AsDense.
  bool is_flattened = false;
};

InputAccess access_of(const Problem& problem, std::size_t input, const Launch& launch);

// Beside an expression's leading input, an index or a broadcast input costs little traffic. It
// follows whatever kernel and vectors suit the others.
bool follows_leader(const Problem& problem, std::size_t input);

// The type that the input's loader gives: an index is as narrow as its values allow.
DType element_type(const Operand& operand);

// The largest power of two, up to `limit`, that divides the number or address.
inline int alignment_of(std::int64_t number, int limit) {
  const auto bits = static_cast<std::uint64_t>(number) | static_cast<std::uint64_t>(limit);
  return static_cast<int>(bits & (~bits + 1));
}

inline int alignment_of(const void* address, int limit) {
  return alignment_of(reinterpret_cast<std::intptr_t>(address), limit);
}

// The same for the strides of a walk's outermost `axes`.
int alignment_of(const Walk& walk, int axes, int limit);

// Whether a count of positions needs 64 bits. The margin lets a kernel look a few nodes past the
// end.
inline bool needs_wide_index(std::int64_t count) { return count > (1 << 28); }

}  // namespace axfold::detail::gpu
