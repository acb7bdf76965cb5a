// From shapes, strides and axes to walks. Knows nothing of devices or statistics.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "axfold/axes.hpp"
#include "axfold/view.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Splits the input's axes into kept and reduced ones. The reduced axes stay in ascending order,
// which defines the sequence; the kept ones are put in the order of the input's memory.
class Layout {
 public:
  // With `offsets`, the one reduced axis stays in the result, with an entry for each segment.
  Layout(const View& input, const Axes& axes, bool keepdims, const View* offsets = nullptr);

  // For a map, which may take its axes in any order: that of the memory of `out`, with the last few
  // as rows. If an input lies across those, the axis that it lies along is the last of the kept.
  static Layout of_map(const View& out, std::span<const View> inputs);

  // The one reduced axis stays in the result, with results_for(its length) entries.
  template <class Count>
  static Layout of_slices(const View& input, const Axes& axes, const Count& results_for) {
    const int axis = segmented_axis(axes, input.rank());
    Layout layout(input, axes, true);
    layout.result_shape_[axis] = results_for(layout.length_);
    layout.has_slices_ = true;
    return layout;
  }

  [[nodiscard]] std::int64_t outputs() const { return outputs_; }
  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] std::int64_t sheet_outputs() const;  // as in Problem
  [[nodiscard]] const Dims& result_shape() const { return result_shape_; }
  [[nodiscard]] const std::optional<Segments>& segments() const { return segments_; }

  // Broadcasts `view` to the input's shape; `role` names it if that fails.
  [[nodiscard]] Operand operand(const View& view, std::string_view role) const;

  // Appends the axes of `out`, which has the result's shape, to an empty walk.
  void walk_result(const View& out, Walk& walk) const;

  // How far `out` has one slice's result from the next one's.
  [[nodiscard]] std::int64_t slice_stride(const View& out) const {
    return has_slices_ ? out.byte_strides()[static_cast<int>(reduced_[0])] : 0;
  }

 private:
  Layout() = default;

  Dims shape_;
  Dims kept_;
  Dims reduced_;
  Dims result_axis_;  // for each kept axis of the input, its number in the result
  Dims result_shape_;
  std::int64_t outputs_ = 1;
  std::int64_t length_ = 1;
  std::optional<Segments> segments_;
  bool has_slices_ = false;  // segments, prefixes or windows
};

// Throws unless the first shape broadcasts to the input's.
void check_broadcasts(const Dims& shape, const Dims& input, std::string_view role);

// Elements that repeat cost no traffic.
std::int64_t distinct_elements(const View& view);

// The layout of `leader`, broadcast to `shape`. Nothing may read it.
View broadcast_model(const View& leader, const Dims& shape, Device device);

// Throws if one is out of range or repeated.
std::bitset<kMaxRank> reduced_axes(const Axes& axes, int rank);

// The same elements, with the axes that step furthest outermost.
Walk in_memory_order(const Walk& walk);

Pattern pattern_of(const Operand& values);

}  // namespace axfold::detail
