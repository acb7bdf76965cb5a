#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>

#include "axfold/dtype.hpp"
#include "axfold/view.hpp"

namespace axfold {

// One number of any DType: a value, or an array of rank 0 that is read when the reduction runs.
// Such an array may be on the input's GPU, where reading it makes nobody wait.
class Scalar {
 public:
  template <class T>
    requires(!std::is_base_of_v<View, T>)
  Scalar(T value) : dtype_(dtype_of<T>) {  // NOLINT(google-explicit-constructor): .initial = 0
    std::memcpy(value_.data(), &value, sizeof(T));
  }

  Scalar(const View& array)  // NOLINT(google-explicit-constructor): .initial = earlier_result
      : array_(array), dtype_(array.dtype()) {}

  // Valid while this Scalar is.
  [[nodiscard]] View view() const {
    return array_ ? *array_ : View::from_bytes(value_.data(), dtype_, {});
  }

 private:
  std::optional<View> array_;
  std::array<std::byte, 16> value_{};
  DType dtype_;
};

}  // namespace axfold
