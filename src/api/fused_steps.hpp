// Folds along rows and a map that uses them, as one kernel on a GPU. The gradients of the row
// operations are such steps.
#pragma once

#include "api/mapping.hpp"
#include "axfold/expr_reduce.hpp"

namespace axfold::detail {

class FusedSteps : public Mapping {
 public:
  // It gives each row a number. All of those have one type, float32 or float64.
  struct Step {
    std::optional<Stat> fold;  // sum or max; without one, the values are the same all along a row
    Expr values;
    Expr number;  // a scalar, which stands for it in later steps and in the map
    bool is_written = false;
  };

  FusedSteps(const std::vector<Step>& steps, const Expr& map, const Axes& axes);

  // Without one, the caller must make a call of each step.
  [[nodiscard]] bool has_kernel() const { return backend_ != nullptr; }
  // Of a step's numbers.
  [[nodiscard]] const Dims& row_shape() const { return row_shape_; }

  // The map's result comes first, and then the numbers that are written. All are new arrays.
  void run(std::span<const View> outs, Stream stream) const;

 private:
  FusedSteps(Exprs operands, const std::vector<Step>& steps, const Axes& axes);

  Exprs operands_;
  Dims row_shape_;
  StepsProblem problem_;
};

}  // namespace axfold::detail
