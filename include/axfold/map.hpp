// Writing an expression's values to an array.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "axfold/detail/host/export.hpp"
#include "axfold/executor.hpp"
#include "axfold/expr.hpp"

namespace axfold {

// For Expr::compute. Each but `out` means what it does in Options.
struct MapOptions {
  // It has the expression's shape and type, or the 16-bit type of an input of a float32 one. It may
  // be one of the inputs, element for element, and overlaps no other.
  std::optional<View> out = std::nullopt;
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

// What may change between runs of a MapPlan.
struct MapRunOptions {
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

// To Expr::compute what a Plan is to the statistics.
class AXFOLD_API MapPlan {
 public:
  // For results with the type and layout of options.out, or else contiguous ones.
  explicit MapPlan(const Expr& values, const MapOptions& options = {});

  // The expression has the structure and layouts of the plan's, with any addresses and scalars.
  void run(const Expr& values, const View& out, const MapRunOptions& options = {}) const;

  [[nodiscard]] const Dims& result_shape() const;
  [[nodiscard]] DType result_dtype() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::string explain() const;

 private:
  class Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

}  // namespace axfold
