// Checked calls that write a result for each element, as back ends see them. A Call for one has a
// single destination, of which only the address is read.
#pragma once

#include "axfold/detail/core/row_operation.hpp"
#include "axfold/stat.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// A program's one result, at each of `length` positions of `rows` rows. Neither is 0.
struct MapProblem {
  Device device;
  std::int64_t rows = 1;
  std::int64_t length = 1;
  std::vector<Operand> inputs;
  std::size_t leader = 0;  // the input with the most bytes in memory
  // It may be an input, element for element. Results are stored by to_result.
  Operand out{};
  Program values;
  Pattern pattern = Pattern::rows;  // columns if some input is nearer from row to row
  int max_threads = 0;
};

// A row operation between two programs, which share the inputs and scalars.
struct RowProblem {
  RowOperation operation{};
  Program elements;  // gives the rows, in float32 or float64
  double eps = 0;    // which that type holds
  MapProblem map;    // its program reads the operation's result as Op::left
  // Whether the programs do no more than load input 0, multiply by any input 1, and add any
  // input 2.
  bool only_scales = false;

  [[nodiscard]] DType accumulator() const { return elements.results[0].dtype; }
};

// A map that uses numbers of its row. Steps compute those in order, each into one of the scalars
// that all the programs share. The Call has a further destination for each that is written, and
// then for each column sum.
struct StepsProblem {
  static constexpr int kMaxSums = 4;  // in a step
  static constexpr int kMaxBandLevels = 7;

  struct Number {
    std::size_t scalar;
    bool is_written;
  };

  // Its values have a result for each of its numbers, so that sums can share a pass.
  struct Step {
    // sum, mean or max. Without one, the values are the same all along a row.
    std::optional<Stat> fold;
    Program values;
    std::vector<Number> numbers;
  };

  MapProblem map;
  std::vector<Step> steps;
  Operand numbers;  // of a step that is written; float32 or float64, as all are
  // The columns of the map's later results are summed over each *band* of 2^band_levels rows.
  int band_levels = 0;
  Operand band_sums{};

  [[nodiscard]] int column_sums() const { return static_cast<int>(map.values.results.size()) - 1; }
  [[nodiscard]] std::int64_t bands() const {
    return ceil_div(map.rows, std::int64_t{1} << band_levels);
  }
};

}  // namespace axfold::detail
