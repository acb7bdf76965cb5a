#include "plan/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/fail.hpp"

namespace axfold::detail {

std::bitset<kMaxRank> reduced_axes(const Axes& axes, int rank) {
  std::bitset<kMaxRank> reduced;
  if (axes.is_all()) return reduced.set();
  for (const std::int64_t axis : axes.list()) {
    if (axis < -rank || axis >= rank) {
      fail(Error::Kind::axis, "axis ", axis, " is out of range for an array of rank ", rank,
           "; expected ", rank == 0 ? "no axis" : text(-rank, " to ", rank - 1));
    }
    const auto index = static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
    if (reduced[index]) {
      fail(Error::Kind::value, "axis ", index, " is repeated in ", axes.list(),
           "; expected each axis once");
    }
    reduced[index] = true;
  }
  return reduced;
}

namespace {

// How far a step along the axis goes. One that goes nowhere is the worst to have innermost.
std::int64_t distance(Walk::Axis axis) {
  if (axis.size <= 1 || axis.stride == 0) return std::numeric_limits<std::int64_t>::max();
  return std::abs(axis.stride);
}

// Of a view that broadcasts to the rank.
Dims broadcast_strides(const View& view, int rank) {
  Dims strides;
  for (int axis = view.rank() - rank; axis < view.rank(); ++axis) {
    strides.push_back(axis < 0 || view.shape()[axis] == 1 ? 0 : view.byte_strides()[axis]);
  }
  return strides;
}

}  // namespace

Layout::Layout(const View& input, const Axes& axes, bool keepdims, const View* offsets)
    : shape_(input.shape()) {
  if (offsets != nullptr) {
    segmented_axis(axes, input.rank());  // throws unless there is one
    segments_ = segments_of(*offsets);
    has_slices_ = true;
    if (offsets->device() != input.device()) {
      fail(Error::Kind::value, "offsets are on ", offsets->device(),
           "; expected the input's device, ", input.device());
    }
    if (keepdims) {
      fail(Error::Kind::value,
           "keepdims is given with offsets, which keep the axis anyway; expected one of them");
    }
  }
  const auto reduced = reduced_axes(axes, input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_reduced = reduced[static_cast<std::size_t>(axis)];
    result_axis_.push_back(result_shape_.size());
    if (is_reduced && segments_) result_shape_.push_back(segments_->count);
    if (!is_reduced || keepdims) result_shape_.push_back(is_reduced ? 1 : shape_[axis]);
    (is_reduced ? reduced_ : kept_).push_back(axis);
    (is_reduced ? length_ : outputs_) *= shape_[axis];
  }
  if (segments_) check_result_count(segments_->count, outputs_, "segments");
  if (input.size() == 0) return;
  const auto rank_of = [&](std::int64_t number) {
    const auto axis = static_cast<int>(number);
    return std::pair(-distance({shape_[axis], input.byte_strides()[axis]}), axis);
  };
  std::ranges::sort(kept_, {}, rank_of);
}

Layout Layout::of_map(const View& out, std::span<const View> inputs) {
  // Shorter rows would not repay finding each one's address.
  constexpr std::int64_t kShortestRow = 128;
  Layout layout;
  const Dims& shape = layout.shape_ = layout.result_shape_ = out.shape();
  std::vector<Dims> strides{out.byte_strides()};
  for (const View& input : inputs) strides.push_back(broadcast_strides(input, out.rank()));

  std::vector<int> axes;
  for (int axis = 0; axis < out.rank(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  const auto step_in = [&](const Dims& of) {
    return [&](int axis) { return distance({shape[axis], of[axis]}); };
  };
  std::ranges::sort(
      axes, {}, [step = step_in(strides[0])](int axis) { return std::pair(-step(axis), axis); });

  auto row = axes.end();
  const auto goes_on = [&](const Dims& of) { return of[row[-1]] == of[*row] * shape[*row]; };
  while (row != axes.begin() &&
         (layout.length_ < kShortestRow || std::ranges::all_of(strides, goes_on))) {
    layout.length_ *= shape[*--row];
  }
  for (const Dims& of : strides) {
    const auto nearest = std::ranges::min_element(axes, {}, step_in(of));
    if (nearest < row && of[axes.back()] != 0) std::rotate(nearest, nearest + 1, row);
  }
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    (axis < row ? layout.kept_ : layout.reduced_).push_back(*axis);
    if (axis < row) layout.outputs_ *= shape[*axis];
  }
  return layout;
}

void check_broadcasts(const Dims& shape, const Dims& input, std::string_view role) {
  const int missing = input.size() - shape.size();
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] == 1 || shape[axis] == input[axis + missing];
  }
  if (!fits) {
    fail(Error::Kind::value, role, " has shape ", shape,
         "; expected one that broadcasts to the input's, ", input);
  }
}

Operand Layout::operand(const View& view, std::string_view role) const {
  check_broadcasts(view.shape(), shape_, role);
  const Dims strides = broadcast_strides(view, shape_.size());
  Operand operand{view.dtype(), {}, {}, extent_of(view)};
  if (outputs_ == 0 || length_ == 0) return operand;
  const auto append = [&](const Dims& axes, Walk& walk) {
    for (const std::int64_t axis : axes) {
      walk.append({shape_[static_cast<int>(axis)], strides[static_cast<int>(axis)]});
    }
  };
  append(kept_, operand.kept);
  append(reduced_, operand.reduced);
  return operand;
}

std::int64_t Layout::sheet_outputs() const {
  std::int64_t last = -1;
  std::int64_t outputs = 1;
  for (const std::int64_t axis : kept_) {
    const std::int64_t size = shape_[static_cast<int>(axis)];
    outputs *= size;
    if (size > 1 && axis > last) last = axis, outputs = 1;
  }
  return outputs;
}

void Layout::walk_result(const View& out, Walk& walk) const {
  for (const std::int64_t input_axis : kept_) {
    const auto axis = static_cast<int>(result_axis_[static_cast<int>(input_axis)]);
    walk.append({out.shape()[axis], out.byte_strides()[axis]});
  }
}

Walk in_memory_order(const Walk& walk) {
  Dims axes;
  for (int axis = 0; axis < walk.rank(); ++axis) axes.push_back(axis);
  std::ranges::sort(axes, {}, [&](std::int64_t axis) {
    return std::pair(-distance(walk[static_cast<int>(axis)]), axis);
  });
  Walk sorted;
  for (const std::int64_t axis : axes) sorted.append(walk[static_cast<int>(axis)]);
  return sorted;
}

std::int64_t distinct_elements(const View& view) {
  std::int64_t elements = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.byte_strides()[axis] != 0) elements *= view.shape()[axis];
  }
  return elements;
}

View broadcast_model(const View& leader, const Dims& shape, Device device) {
  return View::from_bytes(&kNeverRead, leader.dtype(), shape,
                          broadcast_strides(leader, shape.size()), device);
}

Pattern pattern_of(const Operand& values) {
  // An outer axis counts too, if it is long enough to be read in vectors.
  constexpr std::int64_t kLongAxis = 16;
  std::int64_t nearest = distance(values.reduced.inner());
  for (int axis = 0; axis < values.reduced.rank(); ++axis) {
    if (values.reduced[axis].size >= kLongAxis)
      nearest = std::min(nearest, distance(values.reduced[axis]));
  }
  return distance(values.kept.inner()) < nearest ? Pattern::columns : Pattern::rows;
}

}  // namespace axfold::detail
