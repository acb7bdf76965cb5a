#include "support/tensor.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace axfold {

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '{';
  for (int i = 0; i < dims.size(); ++i) out << (i > 0 ? ", " : "") << dims[i];
  return out << '}';
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

namespace test {
namespace {

Dims byte_strides_of(const Layout& layout, DType dtype) {
  Dims strides = layout.strides;
  if (strides.empty()) {
    strides = layout.shape;
    std::int64_t stride = 1;
    for (int axis = strides.size() - 1; axis >= 0; --axis) {
      strides[axis] = stride;
      stride *= layout.shape[axis];
    }
  }
  for (std::int64_t& stride : strides) {
    stride *= static_cast<std::int64_t>(size_of(dtype)) + layout.element_padding;
  }
  auto* longest = std::ranges::max_element(strides, {}, [](auto step) { return std::abs(step); });
  if (longest != strides.end() && *longest != 0) {
    *longest += *longest < 0 ? -layout.outer_padding : layout.outer_padding;
  }
  return strides;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  out << "shape " << layout.shape;
  if (!layout.strides.empty()) out << " strides " << layout.strides;
  if (layout.misalignment != 0) out << " misalignment " << layout.misalignment;
  if (layout.element_padding != 0) out << " element_padding " << layout.element_padding;
  if (layout.outer_padding != 0) out << " outer_padding " << layout.outer_padding;
  return out;
}

std::vector<std::int64_t> offsets_of(const Dims& shape, const Dims& byte_strides) {
  std::vector<std::int64_t> offsets{0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<std::int64_t> finer;
    finer.reserve(offsets.size() * static_cast<std::size_t>(shape[axis]));
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        finer.push_back(offset + i * byte_strides[axis]);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::vector<Number> broadcast_numbers(const View& view, const Dims& shape) {
  Dims strides;
  for (int axis = view.rank() - shape.size(); axis < view.rank(); ++axis) {
    strides.push_back(axis < 0 || view.shape()[axis] == 1 ? 0 : view.byte_strides()[axis]);
  }
  const std::vector<std::int64_t> offsets = offsets_of(shape, strides);
  std::vector<Number> numbers;
  numbers.reserve(offsets.size());
  for (const std::int64_t offset : offsets) {
    numbers.push_back(load(view.dtype(), static_cast<const std::byte*>(view.data()) + offset));
  }
  return numbers;
}

View sliced(const View& view, int from_end, std::int64_t first, std::int64_t end) {
  const int axis = view.rank() - from_end;
  if (axis < 0 || (view.shape()[axis] == 1 && end > first)) return view;
  Dims shape = view.shape();
  shape[axis] = end - first;
  auto* data = static_cast<std::byte*>(view.mutable_data());
  if (view.size() > 0 && end > first) data += first * view.byte_strides()[axis];
  return View::from_bytes(data, view.dtype(), shape, view.byte_strides(), view.device());
}

View flipped(const View& view, int from_end) {
  const int axis = view.rank() - from_end;
  if (axis < 0 || view.size() == 0) return view;
  Dims strides = view.byte_strides();
  auto* data =
      static_cast<std::byte*>(view.mutable_data()) + (view.shape()[axis] - 1) * strides[axis];
  strides[axis] = -strides[axis];
  return View::from_bytes(data, view.dtype(), view.shape(), strides, view.device());
}

Tensor::Tensor(DType dtype, const Layout& layout, std::byte filler, std::int64_t margin)
    : dtype_(dtype),
      shape_(layout.shape),
      byte_strides_(byte_strides_of(layout, dtype)),
      origin_(margin + layout.misalignment) {
  auto after = static_cast<std::int64_t>(size_of(dtype)) + margin;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    const std::int64_t reach = byte_strides_[axis] * std::max<std::int64_t>(shape_[axis] - 1, 0);
    (reach < 0 ? origin_ : after) += std::abs(reach);
  }
  bytes_.assign(static_cast<std::size_t>(origin_ + after), filler);
}

Tensor Tensor::input(DType dtype, const Layout& layout) {
  return {dtype, layout, std::byte{0xFF}, 0};
}

Tensor Tensor::output(DType dtype, const Layout& layout) {
  return {dtype, layout, std::byte{0xA5}, 256};
}

View Tensor::view() {
  return View::from_bytes(bytes_.data() + origin_, dtype_, shape_, byte_strides_);
}

std::vector<std::byte*> Tensor::elements() {
  const std::vector<std::int64_t> offsets = offsets_of(shape_, byte_strides_);
  std::vector<std::byte*> addresses;
  addresses.reserve(offsets.size());
  for (const std::int64_t offset : offsets) addresses.push_back(bytes_.data() + origin_ + offset);
  return addresses;
}

Array Tensor::copy_to(Device device) const {
  const auto buffer = std::make_shared<Array>(
      Array::copy_of(View::from_bytes(bytes_.data(), DType::uint8, {bytes_.size()}), device));
  auto* origin = static_cast<std::byte*>(buffer->mutable_data()) + origin_;
  return {View::from_bytes(origin, dtype_, shape_, byte_strides_, device), buffer};
}

void Tensor::copy_from(const View& copy) {
  const auto* start = static_cast<const std::byte*>(copy.data()) - origin_;
  const Array host = Array::copy_of(
      View::from_bytes(start, DType::uint8, {bytes_.size()}, copy.device()), Device::cpu());
  std::memcpy(bytes_.data(), host.data(), bytes_.size());
}

}  // namespace test
}  // namespace axfold
