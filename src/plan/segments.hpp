// The offsets that cut a reduced axis into segments, and their checks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "axfold/axes.hpp"
#include "axfold/view.hpp"
#include "base/extent.hpp"

namespace axfold::detail {

// Another thread may be writing it, so the compiler must not load it again after a check.
template <class Offset>
std::int64_t read_offset(const std::byte* at) {
  Offset offset;
  std::memcpy(&offset, at, sizeof(offset));
  asm("" : "+r"(offset));
  return offset;
}

// The layout of count + 1 offsets. Segment s is the positions from offset s up to offset s + 1.
struct Segments {
  DType dtype;          // int32 or int64
  std::int64_t stride;  // in bytes; may be negative or 0
  std::int64_t count;   // back ends never run with none
  Extent extent;
  // Whether the offsets cut Call::positions, a list of the axis's positions, and not the axis
  // itself.
  bool are_listed = false;

  // Of offsets on the host.
  [[nodiscard]] std::int64_t offset(const std::byte* offsets, std::int64_t index) const {
    const std::byte* const at = offsets + index * stride;
    return dtype == DType::int64 ? read_offset<std::int64_t>(at) : read_offset<std::int32_t>(at);
  }

  bool operator==(const Segments&) const = default;
};

// For offsets or keys that are no longer what they were when they were checked or counted.
[[noreturn]] void refuse_changed(std::string_view what);

// Checks the type and shape.
Segments segments_of(const View& offsets);

// The one axis that `axes` names, as a number from 0.
int segmented_axis(const Axes& axes, int rank);

// Back ends count each segment as some positions more, and that total must fit too.
void check_result_count(std::int64_t count, std::int64_t sequences, std::string_view kind);

// Offsets on the host must lie within `length` and never decrease. `needs_elements` names what has
// no result for an empty segment, if anything. Of offsets on a GPU, only the address is checked.
void check_offsets(const Segments& segments, const std::byte* offsets, Device device,
                   std::int64_t length, std::string_view needs_elements,
                   std::string_view kind = "segment");

// They must be of rank 1, on the input's device, and as many as the axis is long.
void check_keys(const Dims& shape, Device keys_device, const Dims& input_shape, const Axes& axes,
                Device device, std::string_view role = "keys");

}  // namespace axfold::detail
