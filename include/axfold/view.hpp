#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "axfold/detail/host/export.hpp"
#include "axfold/device.hpp"
#include "axfold/dims.hpp"
#include "axfold/dtype.hpp"

namespace axfold {
namespace detail {

// Only these are known to be in the CPU's memory, and to own what they hold.
template <class T>
inline constexpr bool kIsStandardContainer = false;
template <HasDType T, class Allocator>
inline constexpr bool kIsStandardContainer<std::vector<T, Allocator>> = !std::same_as<T, bool>;
template <HasDType T, std::size_t kSize>
inline constexpr bool kIsStandardContainer<std::array<T, kSize>> = true;

}  // namespace detail

// A strided array in memory that the caller owns, or that it keeps alive if it was copied from an
// Array. Strides may be negative or zero, and the data may have any alignment. All the memory from
// its lowest element to its highest must be readable, gaps included. A view of const data cannot be
// an output.
class AXFOLD_API View {
 public:
  // Contiguous, in row-major order.
  template <class T>
  View(T* data, const Dims& shape, Device device = Device::cpu())
      : View(from_bytes(data, dtype_of<T>, shape, device)) {}

  // With strides in elements.
  template <class T>
  View(T* data, const Dims& shape, const Dims& strides, Device device = Device::cpu())
      : View(from_bytes(data, dtype_of<T>, shape, in_bytes(strides, dtype_of<T>), device)) {}

  // One axis, as in sum(values). A temporary vector or array is kept alive.
  // NOLINTBEGIN(google-explicit-constructor)
  template <class T, std::size_t kSize>
    requires detail::HasDType<std::remove_const_t<T>>
  View(std::span<T, kSize> values, Device device = Device::cpu())
      : View(values.data(), {std::ssize(values)}, device) {}
  template <class Container>
    requires detail::kIsStandardContainer<std::remove_cvref_t<Container>>
  View(Container&& values) : View(std::span(std::as_const(values))) {
    if constexpr (std::is_reference_v<Container>) {
      writable_ = !std::is_const_v<std::remove_reference_t<Container>>;
    } else {
      const auto kept =
          std::make_shared<std::remove_const_t<Container>>(std::forward<Container>(values));
      data_ = kept->data();
      owner_ = kept;
    }
  }
  // NOLINTEND(google-explicit-constructor)

  // For a type known at run time; contiguous, in row-major order.
  template <class T>
  static View from_bytes(T* data, DType dtype, const Dims& shape, Device device = Device::cpu()) {
    return from_bytes(data, dtype, shape, row_major_strides(shape, dtype), device);
  }

  // With strides in bytes, which need not be multiples of the element's size.
  template <class T>
  static View from_bytes(T* data, DType dtype, const Dims& shape, const Dims& byte_strides,
                         Device device = Device::cpu()) {
    return {data, !std::is_const_v<T>, dtype, shape, byte_strides, device};
  }

  // The address of the element whose indices are all zero.
  [[nodiscard]] const void* data() const { return data_; }
  // The same address; throws if the view is read-only.
  [[nodiscard]] void* mutable_data() const;
  [[nodiscard]] bool writable() const { return writable_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] int rank() const { return shape_.size(); }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& byte_strides() const { return byte_strides_; }
  // The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }

  // The axes in reverse order. For column-major data that is the memory's order, which is faster
  // to reduce over several axes and is a different sequence.
  [[nodiscard]] View transposed() const;

  // The same view, which keeps no memory alive.
  [[nodiscard]] View borrowed() const;

 private:
  friend class Array;

  View(const void* data, bool writable, DType dtype, const Dims& shape, const Dims& byte_strides,
       Device device);

  static Dims row_major_strides(const Dims& shape, DType dtype);
  static Dims in_bytes(const Dims& strides, DType dtype);

  const void* data_;
  std::shared_ptr<void> owner_;
  Dims shape_;
  Dims byte_strides_;
  std::int64_t size_ = 1;
  Device device_;
  DType dtype_;
  bool writable_;
};

}  // namespace axfold
