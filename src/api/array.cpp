#include "axfold/array.hpp"

#include <cstring>
#include <utility>

#include "axfold/detail/host/walk.hpp"
#include "base/extent.hpp"
#include "base/fail.hpp"
#include "base/large_blocks.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold {
namespace {

using detail::fail;
using enum Error::Kind;

struct alignas(std::max_align_t) FewBytes {
  std::byte bytes[63];
};

std::shared_ptr<void> allocate(std::size_t bytes, Device device, Stream stream) {
  if (device.kind != Device::Kind::cpu) {
    const auto buffer = std::make_shared<detail::gpu::Buffer>(device, bytes, stream);
    return {buffer, buffer->data()};
  }
  // A second allocation, or aligning further than malloc does, would show in a small call.
  if (bytes <= sizeof(FewBytes::bytes)) return std::make_shared_for_overwrite<FewBytes>();
  void* data = detail::take_block(bytes);
  if (data == nullptr) fail(memory, "could not allocate ", bytes, " bytes on the CPU");
  return {data, [bytes](void* block) { detail::release_block(block, bytes); }};
}

Array copy_to(detail::Place place, const View& source, Stream source_stream) {
  const auto [begin, end] = detail::extent_of(source);
  auto owner = allocate(static_cast<std::size_t>(end - begin), place.device, place.stream);
  auto* data = static_cast<std::byte*>(owner.get()) - begin;
  Array copy(
      View::from_bytes(data, source.dtype(), source.shape(), source.byte_strides(), place.device),
      std::move(owner), place.stream);
  if (source.size() == 0) return copy;
  detail::gpu::copy_between(place, data + begin, {source.device(), source_stream},
                            detail::address_of(source) + begin,
                            static_cast<std::size_t>(end - begin));
  return copy;
}

}  // namespace

Array::Array(const Dims& shape, DType dtype, Device device, Stream stream)
    : View(&detail::kNeverRead, true, dtype, shape, row_major_strides(shape, dtype), device),
      stream_(stream) {
  owner_ = allocate(static_cast<std::size_t>(size()) * size_of(dtype), device, stream);
  data_ = owner_.get();
}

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
