// The reference's arithmetic: one statistic of one sequence.
#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "axfold/stat.hpp"
#include "support/numbers.hpp"

namespace axfold::test::reference {

enum class Accumulator { integer, float32, float64, complex64, complex128 };

struct Formula {
  Stat stat;
  Accumulator accumulator;
  bool weighted;
  double correction;
  double ord;
  bool has_integers;
  std::optional<Number> initial = std::nullopt;
};

struct Element {
  Number value;
  long double weight = 1;
  bool left_out = false;
};

inline bool is_nan(Number number) { return std::isnan(number.re) || std::isnan(number.im); }

// The result before it is rounded to the result's type.
Number evaluate(const Formula& formula, std::span<const Element> x);

}  // namespace axfold::test::reference
