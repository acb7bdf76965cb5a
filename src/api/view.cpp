#include "axfold/view.hpp"

#include <algorithm>

#include "base/extent.hpp"
#include "base/fail.hpp"

namespace axfold {
namespace {

using detail::fail;
using enum Error::Kind;

// Counts empty axes as 1, so that no product of some of the axes can overflow either.
void check_shape(const Dims& shape) {
  std::int64_t product = 1;
  for (const std::int64_t length : shape) {
    if (length < 0) fail(value, "View: shape ", shape, " is negative; expected lengths from 0");
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(length, 1), &product) ||
        product >= std::int64_t{1} << 58) {
      fail(value, "View: shape ", shape, " overflows; expected fewer than 2^58 elements");
    }
  }
}

}  // namespace

void detail::throw_rank_too_high() {
  fail(value, "Dims: more than ", kMaxRank, " axes; expected a rank from 0 to ", kMaxRank);
}

View::View(const void* data, bool writable, DType dtype, const Dims& shape,
           const Dims& byte_strides, Device device)
    : data_(data),
      shape_(shape),
      byte_strides_(byte_strides),
      device_(device),
      dtype_(dtype),
      writable_(writable) {
  check_shape(shape);
  if (byte_strides.size() != shape.size()) {
    fail(value, "View: ", byte_strides.size(), " strides for shape ", shape, "; expected ",
         shape.size());
  }
  for (const std::int64_t length : shape) size_ *= length;
  if (data == nullptr && size_ != 0) {
    fail(value, "View: data is null for shape ", shape, "; expected an address");
  }
  if (device.kind == Device::Kind::cpu && device.index != 0) {
    fail(value, "View: the CPU's index is ", device.index, "; expected 0");
  }
  detail::extent_of(*this);  // throws on overflow
}

Dims View::row_major_strides(const Dims& shape, DType dtype) {
  check_shape(shape);
  Dims strides = shape;
  auto stride = static_cast<std::int64_t>(size_of(dtype));
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Dims View::in_bytes(const Dims& strides, DType dtype) {
  return detail::strides_in_bytes(strides, static_cast<std::int64_t>(size_of(dtype)));
}

void* View::mutable_data() const {
  if (!writable_) fail(value, "View: the data is read-only; expected a view of non-const data");
  return const_cast<void*>(data_);  // NOLINT(cppcoreguidelines-pro-type-const-cast): it came so
}

View View::transposed() const {
  View reversed = *this;
  std::ranges::reverse(reversed.shape_);
  std::ranges::reverse(reversed.byte_strides_);
  return reversed;
}

View View::borrowed() const {
  View unowned = *this;
  unowned.owner_ = nullptr;
  return unowned;
}

}  // namespace axfold
