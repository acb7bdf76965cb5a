// The memory that a view spans.
#pragma once

#include <cstdint>

#include "axfold/view.hpp"

namespace axfold::detail {

// Byte offsets from a view's data() to its lowest byte and to one past its highest.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  bool operator==(const Extent&) const = default;
};

inline const std::byte* address_of(const View& view) {
  return static_cast<const std::byte*>(view.data());
}

// The data of a view that only stands for a layout.
inline constexpr std::byte kNeverRead{};

// Throws if the offsets do not fit in 63 bits.
Extent extent_of(const View& view);

// The same, where the view is of the first bytes of larger elements.
Extent extent_of(const View& view, std::int64_t element_bytes);

// Throws if one overflows.
Dims strides_in_bytes(const Dims& strides, std::int64_t element_bytes);

inline bool overlap(const void* a, Extent a_extent, const void* b, Extent b_extent) {
  if (a_extent.begin == a_extent.end || b_extent.begin == b_extent.end) return false;
  const auto at = [](const void* data, std::int64_t offset) {
    return reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(offset);
  };
  return at(a, a_extent.begin) < at(b, b_extent.end) && at(b, b_extent.begin) < at(a, a_extent.end);
}

// False only if no two elements can share a byte: each stride must step over all smaller ones.
bool may_overlap_itself(const View& view, std::int64_t element_bytes);

}  // namespace axfold::detail
