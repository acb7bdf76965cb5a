// The row operations as they are defined: reductions and maps, one after another. These serve the
// rows that no fused kernel can keep at hand, and read the input three to five times.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "axfold/map.hpp"
#include "axfold/plan.hpp"
#include "axfold/rows.hpp"

namespace axfold::detail {

// A checked call. Its options are expressions that broadcast to the input.
struct RowOperands {
  Expr input;
  std::optional<Expr> where;
  std::optional<Expr> weight;
  std::optional<Expr> bias;

  [[nodiscard]] std::vector<Expr> all() const;
  // What the operation takes in.
  [[nodiscard]] Expr elements(DType accumulator) const;
  // The result, from what the operation gives.
  [[nodiscard]] Expr finished(RowOperation operation, Expr normalized, DType dtype) const;
};

class RowSteps {
 public:
  static constexpr std::size_t kMaxArrays = 4;  // that have a number for each row

  struct Settings {
    RowOperation operation;
    DType accumulator;
    double eps;
    Axes axes;
    int threads;
  };

  RowSteps(const Settings& settings, const RowOperands& operands, const View& out);

  void run(const RowOperands& operands, const View& out, const MapRunOptions& options) const;

  [[nodiscard]] std::size_t workspace_bytes() const {
    return kAlignment + arrays_ * array_bytes_ + step_bytes_;
  }
  [[nodiscard]] std::string describe() const;

 private:
  static constexpr std::size_t kAlignment = 64;

  // Calls take(statistic, values, result) for each step. A map has no statistic.
  template <class Take>
  void for_each_step(const RowOperands& operands, const View& out, std::byte* arrays,
                     const Take& take) const;

  Settings settings_;
  Dims row_shape_;  // of an array that has a number for each row
  std::int64_t length_;
  std::size_t array_bytes_;
  std::size_t arrays_ = 0;
  std::size_t step_bytes_ = 0;  // the largest workspace of a step
  std::vector<std::variant<Plan, MapPlan>> steps_;
};

}  // namespace axfold::detail
