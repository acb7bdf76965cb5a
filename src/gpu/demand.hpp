// What the choice of a kernel, and then its loaders, need to know about a problem's layout.
#pragma once

#include "axfold/gpu/access.hpp"
#include "axfold/gpu/choose.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::gpu {

// Whether positions need 64 bits. The margin lets a kernel look a few nodes past the end.
inline bool needs_wide_index(const Problem& problem) { return problem.length > (1 << 28); }

Demand demand_of(const Problem& problem);

// For an input whose address is a multiple of 16.
Placement placement_of(const Operand& operand, const Launch& launch);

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

}  // namespace axfold::detail::gpu
