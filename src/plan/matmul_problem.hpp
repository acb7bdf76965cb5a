// A sum of products in which each element of a factor serves many outputs, as back ends see it.
// `matmul` makes such sums, and so do its gradients and any expression of that form.
#pragma once

#include <optional>
#include <utility>

#include "plan/problem.hpp"

namespace axfold::detail {

// Each output is a row and a column of one batch. The left factor is the same in every column, and
// the right one in every row.
class MatmulProblem {
 public:
  // If the reduction is one, of floats. Its results will likely have the walk `out`.
  static std::optional<MatmulProblem> of(const Problem& reduction, const Walk& out);

  // From a walk over the reduction's outputs, one over batches and then rows, and one over columns.
  [[nodiscard]] std::pair<Walk, Walk> rows_and_columns(const Walk& outputs) const;

  // The reduction, except that a factor's `kept` goes over batches, and then its rows or columns.
  Problem factors;
  std::size_t left = 0;  // these two number its inputs
  std::size_t right = 1;
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;

 private:
  // Which of the two inputs change along an axis.
  enum class Moves { both_or_neither, first, second };

  // It takes the output's number from `step` to `step * size`.
  struct Axis {
    std::int64_t size;
    std::int64_t step;
    Moves moves;
  };

  static Moves only(std::size_t input) { return input == 0 ? Moves::first : Moves::second; }

  // Appends to `to` the part of a walk over outputs that lies along such axes.
  [[nodiscard]] Walk along(Moves moves, const Walk& outputs, Walk to = {}) const;

  std::vector<Axis> axes_;  // the outermost first
};

}  // namespace axfold::detail
