// The checks of a fold with a compile-time reducer.
#include "axfold/detail/functor/plan.hpp"

#include <algorithm>

#include "axfold/array.hpp"
#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"
#include "plan/checks.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

std::string role_of(std::size_t index, std::size_t count) {
  return count == 1 ? "the input" : text("view ", index, " of the input");
}

Extent memory_of(const ErasedView& view) {
  return view.in_memory ? extent_of(view.bytes, view.step) : Extent{};
}

// The shape that the views broadcast to, with the strides of the one that has most bytes to read.
View leading_view(std::span<const ErasedView> views) {
  const auto rank_of = [](const ErasedView& view) { return view.bytes.rank(); };
  const int rank = rank_of(*std::ranges::max_element(views, {}, rank_of));
  const View& largest =
      std::ranges::max_element(views, {}, [](const ErasedView& view) {
        return std::pair(view.in_memory, distinct_elements(view.bytes) * view.step);
      })->bytes;
  Dims shape;
  for (int from_end = rank; from_end > 0; --from_end) {
    std::int64_t length = 1;
    for (const ErasedView& view : views) {
      const int axis = view.bytes.rank() - from_end;
      if (axis >= 0 && length == 1) length = view.bytes.shape()[axis];
    }
    shape.push_back(length);
  }
  // Where the shapes do not broadcast, Layout::operand says so.
  return broadcast_model(largest, shape, largest.device());
}

}  // namespace

ErasedView ErasedView::of_memory(const void* data, std::size_t element_bytes, const Dims& shape,
                                 const Dims& strides, Device device) {
  const auto step = static_cast<std::int64_t>(element_bytes);
  const View bytes =
      View::from_bytes(data, DType::uint8, shape, strides_in_bytes(strides, step), device);
  extent_of(bytes, step);  // throws on overflow
  return {bytes, step, true};
}

ErasedView ErasedView::of_memory(const void* data, std::size_t element_bytes, const Dims& shape,
                                 Device device) {
  const Dims strides = of_iterator(shape, device).bytes.byte_strides();
  return of_memory(data, element_bytes, shape, strides, device);
}

ErasedView ErasedView::of_iterator(const Dims& shape, Device device) {
  return {View::from_bytes(&kNeverRead, DType::uint8, shape, device), 1, false};
}

ErasedView ErasedView::of_view(const View& view, DType expected, bool to_write) {
  if (view.dtype() != expected) {
    fail(type, "TypedView: the view has type ", view.dtype(), "; expected ", expected);
  }
  if (to_write && !view.writable()) {
    fail(value, "TypedView: the view is read-only; expected a writable one, or a const type");
  }
  const View bytes =
      View::from_bytes(view.data(), DType::uint8, view.shape(), view.byte_strides(), view.device());
  return {Array(bytes, std::make_shared<View>(view)), static_cast<std::int64_t>(size_of(expected)),
          true};
}

FoldPlan::FoldPlan(std::span<const ErasedView> views, const FoldOptions& given, bool has_initial,
                   Device::Kind compiled_for, const View* given_offsets)
    : options(given), device(views.front().bytes.device()) {
  if (given_offsets != nullptr) offsets = *given_offsets;
  on_behalf_of(name(), [&] {
    check_threads(options.threads);
    const View leader = leading_view(views);
    layout_ = std::make_shared<const Layout>(leader, options.axes, options.keepdims, given_offsets);
    outputs = layout_->outputs();
    length = layout_->length();
    shape = leader.shape();
    result_shape = layout_->result_shape();
    prefers_columns = pattern_of(layout_->operand(leader, "the input")) == Pattern::columns;
    inputs.reserve(views.size());
    for (const ErasedView& view : views) {
      const std::string role = role_of(inputs.size(), views.size());
      check_device(view.bytes, device, role);
      const Operand operand = layout_->operand(view.bytes, role);
      inputs.push_back({view, operand.kept, operand.reduced});
    }
    if (const auto& cuts = layout_->segments()) {
      segments = cuts->count;
      check_offsets(*cuts, address_of(*given_offsets), device, length,
                    has_initial ? "" : "the reducer");
    } else if (length == 0 && !has_initial) {
      fail(value, "the sequences of shape ", leader.shape(),
           " are empty; expected an element in each, or with_initial(reducer, state)");
    }
    if (device.kind != Device::Kind::cpu && device.kind != compiled_for) {
      const char* compiler = device.kind == Device::Kind::hip ? "hipcc" : "nvcc";
      fail(Error::Kind::device, "the input is on ", device, "; expected the CPU, since ", compiler,
           " did not compile this call. Compile it with ", compiler, ", or use axfold::reduce");
    }
  });
}

void FoldPlan::bind(const ErasedView& out, std::size_t workspace_bytes) {
  on_behalf_of(name(), [&] {
    check_out_layout(out.bytes, out.step, result_shape, device);
    check_workspace(options.workspace, workspace_bytes);
    const Region written{"out", out.bytes.data(), memory_of(out)};
    const Region scratch{
        "the workspace", options.workspace.data, {0, static_cast<std::int64_t>(workspace_bytes)}};
    const auto check_accessible = [&](const Region& region) {
      if (device.kind == Device::Kind::cpu || region.extent.begin == region.extent.end) return;
      gpu::check_accessible({device, options.stream}, region.data, region.role);
    };
    const auto check_read = [&](const Region& read) {
      check_apart(written, read);
      check_apart(scratch, read);
      check_accessible(read);
    };
    check_apart(scratch, written);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      check_read(
          {role_of(i, inputs.size()), inputs[i].view.bytes.data(), memory_of(inputs[i].view)});
    }
    if (offsets) check_read({"offsets", offsets->data(), extent_of(*offsets)});
    check_accessible(written);
    check_accessible(scratch);
    result = {};
    layout_->walk_result(out.bytes, result);
    segment_stride = layout_->slice_stride(out.bytes);
  });
}

void FoldPlan::expect_one_output() const {
  if (outputs == 1) return;
  fail(value, "fold_all: the result has shape ", result_shape,
       "; expected one element, so reduce all axes or call fold");
}

}  // namespace axfold::detail
