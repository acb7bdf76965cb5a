// Folds along rows, with a map and sums of columns that use them, in one pass over memory. The
// gradients of the row operations and of `var` are such steps.
#pragma once

#include "api/mapping.hpp"
#include "axfold/expr_reduce.hpp"

namespace axfold::detail {

class FusedSteps : public Mapping {
 public:
  // It gives each row a number. All of those have one type, float32 or float64.
  struct Step {
    // sum, mean or max. Without one, the values are the same all along a row.
    std::optional<Stat> fold;
    Expr values;
    Expr number;  // a scalar, which stands for it in later steps and in the map
    bool is_written = false;
  };

  // Each of `summed` has the numbers' type and the map's shape. Its columns are summed over bands
  // of rows, which are subtrees: the sum of those sums has the bits of the whole column's.
  FusedSteps(const std::vector<Step>& steps, const Expr& map, const Exprs& summed, const Axes& axes,
             int threads = 0);

  // Without one, the caller must make a call of each step.
  [[nodiscard]] bool has_kernel() const { return backend_ != nullptr; }
  // Of the results after the map's: the numbers that are written, and then the bands' sums. The
  // bands lie along the first axis that has several rows.
  [[nodiscard]] const std::vector<Dims>& later_shapes() const { return later_shapes_; }

  // All are new arrays.
  void run(std::span<const View> outs, const MapRunOptions& options) const;

 private:
  FusedSteps(Exprs operands, const std::vector<Step>& steps, const Axes& axes, int threads);

  [[nodiscard]] int choose_band_levels() const;
  [[nodiscard]] bool plan_band_sums(const Axes& axes);

  Exprs operands_;
  std::vector<Dims> later_shapes_;
  StepsProblem problem_;
};

}  // namespace axfold::detail
