// A stable sort by label, which turns groups into segments. Labels of no group come last.
//
// Its Call has the labels, and any elements as its first input. Its first destination takes
// groups + 1 offsets of int32, and its second what is sorted. Only their addresses are read.
#pragma once

#include "plan/problem.hpp"

namespace axfold::detail {

// Of the axis's length, and of the number of groups.
inline constexpr std::int64_t kMaxGrouped = INT32_MAX;

struct LabelSort {
  Device device;
  DType dtype;
  std::int64_t stride;
  std::int64_t length;
  std::int64_t groups;
  int max_threads;
  // Positions are sorted, as int32, unless these are the size and stride of the input's elements.
  std::int64_t element_bytes = 0;
  std::int64_t element_stride = 0;
};

}  // namespace axfold::detail
