#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>

#include "axfold/array.hpp"
#include "axfold/dtype.hpp"
#include "axfold/view.hpp"

namespace axfold {

// One number of any DType: a value, or an array of rank 0 that is read when the reduction runs.
// Such an array may be on the input's GPU, where reading it makes nobody wait.
class Scalar {
 public:
  template <detail::HasDType T>
  Scalar(T value) : dtype_(dtype_of<T>) {  // NOLINT(google-explicit-constructor): .initial = 0
    std::memcpy(value_.data(), &value, sizeof(T));
  }

  // NOLINTNEXTLINE(google-explicit-constructor): .initial = earlier_result, which it keeps alive
  Scalar(const Array& array)
      : array_(std::make_shared<const Array>(array)), dtype_(array.dtype()) {}
  Scalar(const View& view) : Scalar(Array(view, nullptr)) {}  // NOLINT(google-explicit-constructor)

  // Valid while this Scalar is.
  [[nodiscard]] View view() const {
    return array_ ? View(*array_) : View::from_bytes(value_.data(), dtype_, {});
  }

 private:
  std::shared_ptr<const Array> array_;
  std::array<std::byte, 16> value_{};
  DType dtype_;
};

}  // namespace axfold
