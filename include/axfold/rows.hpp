// Softmax and the norms of neural networks. A row is the sequence along the given axes, and each of
// its elements gets a result that depends on the whole row. They compute in float32 or float64, and
// round once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "axfold/array.hpp"
#include "axfold/axes.hpp"
#include "axfold/detail/core/row_operation.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/executor.hpp"
#include "axfold/expr.hpp"

namespace axfold {

AXFOLD_API std::string_view name_of(RowOperation operation);

// An option that has no meaning for the operation is an error, not ignored. The last four mean what
// they do in Options.
struct RowOptions {
  Axes axes = {-1};
  // The result's type, in place of the input's.
  std::optional<DType> dtype = std::nullopt;
  // It may be the input, element for element, and overlaps nothing else.
  std::optional<View> out = std::nullopt;
  // For softmax and log_softmax: booleans that broadcast to the input. False leaves an element out
  // of its row, and gives it 0 or -infinity.
  std::optional<ViewOrExpr> where = std::nullopt;
  // For the norms, and bias for layer_norm alone. With no more axes than `axes` names, each lies
  // along those; with more, it broadcasts to the input.
  std::optional<View> weight = std::nullopt;
  std::optional<View> bias = std::nullopt;
  // In place of 1e-5 for layer_norm, and 1e-6 for rms_norm.
  std::optional<double> eps = std::nullopt;
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

// What may change between runs of a RowPlan.
struct RowRunOptions {
  Stream stream = nullptr;
  Workspace workspace = {};
  // Those that the plan was made with, in the same types and layouts. It keeps none of them.
  std::optional<ViewOrExpr> where = std::nullopt;
  std::optional<View> weight = std::nullopt;
  std::optional<View> bias = std::nullopt;
  Executor* executor = nullptr;
};

// To the functions below what a Plan is to the statistics.
class AXFOLD_API RowPlan {
 public:
  // For results with the layout of options.out, or else contiguous ones.
  RowPlan(RowOperation operation, const ViewOrExpr& input, const RowOptions& options = {});

  void run(const ViewOrExpr& input, const View& out, const RowRunOptions& options = {}) const;

  [[nodiscard]] const Dims& result_shape() const;
  [[nodiscard]] DType result_dtype() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::string explain() const;

 private:
  class Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

// exp(x) / sum(exp(x)), and its logarithm.
AXFOLD_API Array softmax(const ViewOrExpr& input, const RowOptions& options = {});
AXFOLD_API Array log_softmax(const ViewOrExpr& input, const RowOptions& options = {});

// (x - mean(x)) / sqrt(var(x) + eps) * weight + bias.
AXFOLD_API Array layer_norm(const ViewOrExpr& input, const RowOptions& options = {});

// x / sqrt(mean(x * x) + eps) * weight.
AXFOLD_API Array rms_norm(const ViewOrExpr& input, const RowOptions& options = {});

}  // namespace axfold
