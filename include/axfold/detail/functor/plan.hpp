// The part of a fold that knows no types, and so is compiled once, in the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "axfold/detail/host/export.hpp"
#include "axfold/detail/host/walk.hpp"
#include "axfold/options.hpp"
#include "axfold/view.hpp"

namespace axfold::detail {

inline constexpr std::size_t kMaxFusedViews = 8;

// An array of any type, as a view of its elements' first bytes. An iterator's elements count as
// one byte each, at an address that means nothing.
struct AXFOLD_API ErasedView {
  // Strides are in elements.
  static ErasedView of_memory(const void* data, std::size_t element_bytes, const Dims& shape,
                              const Dims& strides, Device device);
  static ErasedView of_memory(const void* data, std::size_t element_bytes, const Dims& shape,
                              Device device);
  static ErasedView of_iterator(const Dims& shape, Device device);
  static ErasedView of_view(const View& view, DType expected, bool to_write);

  View bytes;
  std::int64_t step;  // the size of an element
  bool in_memory;
};

// An input, broadcast: position p of sequence o is at kept.offset(o) + reduced.offset(p). Each
// operand's walks are merged on their own; of two innermost axes, the smaller divides the larger.
struct FoldOperand {
  ErasedView view;
  Walk kept;
  Walk reduced;
};

class Layout;

// A checked fold: `outputs` sequences of `length` positions each. Errors name the operation.
class AXFOLD_API FoldPlan {
 public:
  // `compiled_for` is the kind of GPU that the caller has kernels for, or else the CPU.
  FoldPlan(std::span<const ErasedView> views, const FoldOptions& given, bool has_initial,
           Device::Kind compiled_for, const View* given_offsets = nullptr);

  // Checks `out`, and the caller's workspace against the size it needs, and sets `result`.
  void bind(const ErasedView& out, std::size_t workspace_bytes);

  void expect_one_output() const;

  FoldOptions options;
  Device device;
  std::int64_t outputs = 1;
  std::int64_t length = 1;
  Dims shape;
  Dims result_shape;
  // In the largest input, the next sequence is nearer than the next position.
  bool prefers_columns = false;
  std::vector<FoldOperand> inputs;
  // Result o goes to this walk's offset(o).
  Walk result;

  // For an accumulator. The walks are a chunk's, whose positions count from `origin`; the plan is
  // for the part of it that starts at `first`. On the CPU, states go to `buffer` unfinished.
  std::int64_t origin = 0;
  std::int64_t first = 0;
  char* buffer = nullptr;

  // Those of segment_fold: `segments` + 1 of int32 or int64, at any stride, and aligned on a GPU,
  // where they are not checked. They cut every sequence, and each `reduced` walk has one axis.
  std::optional<View> offsets;
  std::int64_t segments = 1;
  std::int64_t segment_stride = 0;  // from one segment's result to the next, in `result`'s units

 private:
  [[nodiscard]] std::string_view name() const { return offsets ? "segment_fold" : "fold"; }

  std::shared_ptr<const Layout> layout_;
};

}  // namespace axfold::detail
