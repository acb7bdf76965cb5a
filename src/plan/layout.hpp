// From shapes, strides and axes to walks. Knows nothing of devices or statistics.
#pragma once

#include <cstdint>
#include <string_view>

#include "axfold/axes.hpp"
#include "axfold/view.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Splits the input's axes into kept and reduced ones. The reduced axes stay in ascending order,
// which defines the sequence; the kept ones are put in the order of the input's memory.
class Layout {
 public:
  Layout(const View& input, const Axes& axes, bool keepdims);

  [[nodiscard]] std::int64_t outputs() const { return outputs_; }
  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] const Dims& result_shape() const { return result_shape_; }

  // Broadcasts `view` to the input's shape; `role` names it if that fails.
  [[nodiscard]] Operand operand(const View& view, std::string_view role) const;

  // Appends the axes of `out`, which has the result's shape, to an empty walk.
  void walk_result(const View& out, Walk& walk) const;

 private:
  Dims shape_;
  Dims kept_;
  Dims reduced_;
  Dims result_axis_;  // for each kept axis of the input, its number in the result
  Dims result_shape_;
  std::int64_t outputs_ = 1;
  std::int64_t length_ = 1;
};

Pattern pattern_of(const Operand& values);

}  // namespace axfold::detail
