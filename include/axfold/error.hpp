#pragma once

#include <stdexcept>
#include <string>

#include "axfold/detail/host/export.hpp"

namespace axfold {

// What axfold throws. Arguments are checked before anything is written.
class AXFOLD_API Error : public std::runtime_error {
 public:
  enum class Kind {
    value,   // a shape, stride, size or option is wrong
    axis,    // an axis is out of range
    type,    // an element type does not suit the operation
    memory,  // an allocation failed
    device,  // the GPU, its driver or its compiler is missing or failed, or MPI failed
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace axfold
