// What a Join is made of.
#pragma once

#include <vector>

#include "axfold/expr_reduce.hpp"
#include "plan/fold.hpp"
#include "plan/program.hpp"

namespace axfold::detail {

struct Trace {
  Program program;  // the types of its results are those of the state
  std::vector<ScalarSlot> scalars;

  static const Trace& of(const Join& join) { return *join.trace_; }

  friend bool operator==(const Trace&, const Trace&) = default;
};

// Throws unless there are 1 to kMaxOperands.
void check_operand_count(std::size_t operands);

// One for each operand. Throws unless the join was traced for their types.
std::vector<Fold> folds_of(const Exprs& operands, const Trace& join);

}  // namespace axfold::detail
