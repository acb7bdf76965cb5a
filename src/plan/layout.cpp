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

}  // namespace

Layout::Layout(const View& input, const Axes& axes, bool keepdims, const View* offsets)
    : shape_(input.shape()) {
  if (offsets != nullptr) {
    segmented_axis(axes, input.rank());  // throws unless there is one
    segments_ = segments_of(*offsets);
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
  // Back ends count each segment as some positions more, and that total must fit too.
  if (segments_ &&
      segments_->count > ((std::int64_t{1} << 52) - 1) / std::max<std::int64_t>(outputs_, 1)) {
    fail(Error::Kind::value, segments_->count, " segments of ", outputs_,
         " sequences are asked for; expected fewer than 2^52 in all");
  }
  if (input.size() == 0) return;
  const auto rank_of = [&](std::int64_t number) {
    const auto axis = static_cast<int>(number);
    return std::pair(-distance({shape_[axis], input.byte_strides()[axis]}), axis);
  };
  std::ranges::sort(kept_, {}, rank_of);
}

Operand Layout::operand(const View& view, std::string_view role) const {
  const int missing = shape_.size() - view.rank();
  Dims strides;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    const std::int64_t size = axis < missing ? 1 : view.shape()[axis - missing];
    if (size != 1 && size != shape_[axis]) break;
    strides.push_back(size == 1 ? 0 : view.byte_strides()[axis - missing]);
  }
  if (missing < 0 || strides.size() != shape_.size()) {
    fail(Error::Kind::value, role, " has shape ", view.shape(),
         "; expected one that broadcasts to the input's, ", shape_);
  }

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
  Dims strides;
  for (int axis = leader.rank() - shape.size(); axis < leader.rank(); ++axis) {
    strides.push_back(axis < 0 || leader.shape()[axis] == 1 ? 0 : leader.byte_strides()[axis]);
  }
  return View::from_bytes(&kNeverRead, leader.dtype(), shape, strides, device);
}

Pattern pattern_of(const Operand& values) {
  const bool columns = distance(values.kept.inner()) < distance(values.reduced.inner());
  return columns ? Pattern::columns : Pattern::rows;
}

}  // namespace axfold::detail
