#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "axfold/detail/host/export.hpp"
#include "axfold/device.hpp"
#include "axfold/view.hpp"

namespace axfold {

// A view that keeps its memory alive; copies share it, even those made as a View. GPU memory is
// allocated and freed in the order of the array's stream, which must outlive them all.
class AXFOLD_API Array : public View {
 public:
  // Uninitialised and contiguous.
  Array(const Dims& shape, DType dtype, Device device = Device::cpu(), Stream stream = nullptr);

  // Refers to memory that `owner` keeps alive, or if that is null, whatever keeps the view's.
  Array(const View& view, std::shared_ptr<void> owner, Stream stream = nullptr);

  // Copies the bytes that `source` spans to `device`, keeping its strides, and waits for the copy.
  // The stream is that device's, or the source's for a copy to the CPU.
  static Array copy_of(const View& source, Device device, Stream stream = nullptr);

  // The same, after the work on the array's own stream. A copy on another device has the default.
  static Array copy_of(const Array& source, Device device);

  // The stream on which its values are computed. Work on another must wait for it.
  [[nodiscard]] Stream stream() const { return stream_; }

  // Shares the memory.
  [[nodiscard]] Array transposed() const { return {View::transposed(), nullptr, stream_}; }

  // The only element. Waits for the array's stream. T must be the array's type.
  template <class T>
  [[nodiscard]] T item() const {
    T value{};
    read(&value, dtype_of<T>, 1);
    return value;
  }

  // The elements in row-major order. Waits for the array's stream. T must be the array's type.
  template <class T>
  [[nodiscard]] std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<unsigned char> bytes(static_cast<std::size_t>(size()));
      read(bytes.data(), DType::boolean, size());
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(static_cast<std::size_t>(size()));
      read(values.data(), dtype_of<T>, size());
      return values;
    }
  }

 private:
  void read(void* destination, DType expected_dtype, std::int64_t expected_size) const;

  Stream stream_;
};

}  // namespace axfold
