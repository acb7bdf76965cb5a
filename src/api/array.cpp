#include "axfold/array.hpp"

#include <cstring>
#include <new>
#include <utility>

#include "axfold/detail/host/walk.hpp"
#include "base/extent.hpp"
#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold {
namespace {

using detail::fail;
using enum Error::Kind;

constexpr std::align_val_t kCacheLine{64};

std::shared_ptr<void> allocate(std::size_t bytes, Device device, Stream stream) {
  if (device.kind != Device::Kind::cpu) {
    const auto buffer = std::make_shared<detail::gpu::Buffer>(device, bytes, stream);
    return {buffer, buffer->data()};
  }
  void* data = ::operator new(bytes, kCacheLine, std::nothrow);
  if (data == nullptr) fail(memory, "could not allocate ", bytes, " bytes on the CPU");
  return {data, [](void* block) { ::operator delete(block, kCacheLine); }};
}

// New memory in the layout of `model`.
Array allocate_like(const View& model, Device device, Stream stream) {
  const detail::Extent extent = detail::extent_of(model);
  auto owner = allocate(static_cast<std::size_t>(extent.end - extent.begin), device, stream);
  auto* data = static_cast<std::byte*>(owner.get()) - extent.begin;
  return {View::from_bytes(data, model.dtype(), model.shape(), model.byte_strides(), device),
          std::move(owner), stream};
}

Array copy_to(detail::Place place, const View& source, Stream source_stream) {
  Array copy = allocate_like(source, place.device, place.stream);
  if (source.size() == 0) return copy;
  const auto [begin, end] = detail::extent_of(source);
  detail::gpu::copy_between(place, static_cast<std::byte*>(copy.mutable_data()) + begin,
                            {source.device(), source_stream}, detail::address_of(source) + begin,
                            static_cast<std::size_t>(end - begin));
  return copy;
}

}  // namespace

Array::Array(const Dims& shape, DType dtype, Device device, Stream stream)
    : Array(allocate_like(from_bytes(&detail::kNeverRead, dtype, shape), device, stream)) {}

Array::Array(const View& view, std::shared_ptr<void> owner, Stream stream)
    : View(view), stream_(stream) {
  if (owner.use_count() > 0) owner_ = std::move(owner);
}

Array Array::copy_of(const View& source, Device device, Stream stream) {
  const bool is_sources = device == Device::cpu() || device == source.device();
  return copy_to({device, stream}, source, is_sources ? stream : nullptr);
}

Array Array::copy_of(const Array& source, Device device) {
  const Stream stream = device == source.device() ? source.stream_ : nullptr;
  return copy_to({device, stream}, source, source.stream_);
}

void Array::read(void* destination, DType expected_dtype, std::int64_t expected_size) const {
  if (dtype() != expected_dtype) {
    fail(type, "Array: asked for ", expected_dtype, "; expected the array's type, ", dtype());
  }
  if (size() != expected_size) {
    fail(value, "Array: item() of shape ", shape(), "; expected a single element");
  }
  const Array host = device() == Device::cpu() ? *this : copy_of(*this, Device::cpu(), stream_);
  detail::Walk walk;
  for (int axis = 0; axis < rank(); ++axis) walk.append({shape()[axis], byte_strides()[axis]});
  const std::size_t element = size_of(dtype());
  auto* to = static_cast<std::byte*>(destination);
  for (std::int64_t index = 0; index < size(); ++index, to += element) {
    std::memcpy(to, detail::address_of(host) + walk.offset(index), element);
  }
}

}  // namespace axfold
