// One statistic of a checked reduction.
#pragma once

#include <cstddef>

#include "axfold/dtype.hpp"

namespace axfold::detail {

// Which option wrappers go around every reducer; see reducer_type.hpp.
enum class Wrapping { plain, masked, weighted };

struct Fold {
  std::size_t reducer;  // its row in kReducers
  DType accumulator;    // int32, int64, uint64, float32, float64, complex64 or complex128
  DType result;
  bool is_range_safe = false;  // whether the reducer is inside RangeSafe

  bool operator==(const Fold&) const = default;
};

}  // namespace axfold::detail
