#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

#include "axfold/detail/host/export.hpp"
#include "axfold/device.hpp"
#include "axfold/dims.hpp"
#include "axfold/dtype.hpp"

namespace axfold {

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
