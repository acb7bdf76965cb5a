#include "plan/segments.hpp"

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

// Whether each offset is at least `gap` above the one before. Millions of tiny segments spend a
// good part of their time here, so it has no branch on the data.
template <class Offset>
bool rises(const std::byte* offsets, std::int64_t stride, std::int64_t count, std::int64_t gap) {
  const auto at = [&](std::int64_t index) {
    Offset offset;
    std::memcpy(&offset, offsets + index * stride, sizeof(offset));
    return static_cast<std::uint64_t>(std::int64_t{offset});
  };
  std::uint64_t signs = 0;
  for (std::int64_t i = 0; i < count;) {
    const std::int64_t stretch = stretch_of(count - i, 1);
    checkpoint(stretch);
    for (const std::int64_t end = i + stretch; i < end; ++i) {
      signs |= at(i + 1) | (at(i + 1) - at(i) - static_cast<std::uint64_t>(gap));
    }
  }
  return signs >> 63 == 0;
}

bool are_sound(const Segments& segments, const std::byte* offsets, std::int64_t length,
               std::int64_t gap) {
  if (segments.offset(offsets, 0) < 0 || segments.offset(offsets, segments.count) > length) {
    return false;
  }
  const auto check = [&]<class Offset>(Offset /*type*/) {
    return segments.stride == sizeof(Offset)
               ? rises<Offset>(offsets, sizeof(Offset), segments.count, gap)
               : rises<Offset>(offsets, segments.stride, segments.count, gap);
  };
  return segments.dtype == DType::int64 ? check(std::int64_t{}) : check(std::int32_t{});
}

[[noreturn]] void refuse_empty(std::string_view kind, std::int64_t number,
                               std::string_view needs_elements) {
  fail(value, kind, ' ', number, " is empty, and ", needs_elements,
       " has no result for it; expected at least 1 element, or an initial value");
}

}  // namespace

void refuse_changed(std::string_view what) {
  fail(value, "the ", what, " changed during the call; expected no other thread to write to them");
}

Segments segments_of(const View& offsets) {
  if (offsets.dtype() != DType::int32 && offsets.dtype() != DType::int64) {
    fail(type, "offsets have type ", offsets.dtype(), "; expected int32 or int64");
  }
  if (offsets.rank() != 1 || offsets.size() == 0) {
    fail(value, "offsets have shape ", offsets.shape(),
         "; expected rank 1, and one more than there are segments");
  }
  return {offsets.dtype(), offsets.byte_strides()[0], offsets.size() - 1, extent_of(offsets)};
}

int segmented_axis(const Axes& axes, int rank) {
  const auto reduced = reduced_axes(axes, rank);
  const auto count = axes.is_all() ? rank : axes.list().size();
  if (count != 1) {
    fail(value, count, " axes of an array of rank ", rank,
         " are reduced; expected one: name the axis along which the slices lie");
  }
  int axis = 0;
  while (!reduced[static_cast<std::size_t>(axis)]) ++axis;
  return axis;
}

void check_result_count(std::int64_t count, std::int64_t sequences, std::string_view kind) {
  if (count > ((std::int64_t{1} << 52) - 1) / std::max<std::int64_t>(sequences, 1)) {
    fail(value, count, ' ', kind, " of ", sequences,
         " sequences are asked for; expected fewer than 2^52 in all");
  }
}

void check_offsets(const Segments& segments, const std::byte* offsets, Device device,
                   std::int64_t length, std::string_view needs_elements, std::string_view kind) {
  const bool refuses_empty = !needs_elements.empty();
  if (device != Device::cpu()) {
    const auto bytes = static_cast<std::int64_t>(size_of(segments.dtype));
    if (reinterpret_cast<std::intptr_t>(offsets) % bytes != 0 || segments.stride % bytes != 0) {
      fail(value, "offsets on ", device, " are not aligned; expected an address and a stride that",
           " are multiples of ", bytes);
    }
    if (refuses_empty && length == 0 && segments.count > 0) refuse_empty(kind, 0, needs_elements);
    return;
  }
  if (are_sound(segments, offsets, length, refuses_empty ? 1 : 0)) return;
  for (std::int64_t i = 0, previous = -1; i <= segments.count; ++i) {
    checkpoint(1);
    const std::int64_t offset = segments.offset(offsets, i);
    if (offset < 0 || offset > length) {
      fail(value, "offsets[", i, "] is ", offset, "; expected 0 to ", length,
           ", the length of the axis");
    }
    if (offset < previous) {
      fail(value, "offsets[", i, "] is ", offset, ", after ", previous,
           "; expected offsets that never decrease");
    }
    if (offset == previous && refuses_empty) refuse_empty(kind, i - 1, needs_elements);
    previous = offset;
  }
}

void check_keys(const Dims& shape, Device keys_device, const Dims& input_shape, const Axes& axes,
                Device device, std::string_view role) {
  const Dims expected{input_shape[segmented_axis(axes, input_shape.size())]};
  if (shape != expected) {
    fail(value, role, " have shape ", shape, "; expected ", expected,
         ", one for each position of the axis");
  }
  if (keys_device != device) {
    fail(value, role, " are on ", keys_device, "; expected the input's device, ", device);
  }
}

}  // namespace axfold::detail
