#include "expr/trace.hpp"

#include "base/dtypes.hpp"
#include "expr/builder.hpp"
#include "expr/promotion.hpp"
#include "plan/problem.hpp"

namespace axfold {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

void detail::check_operand_count(std::size_t operands) {
  if (operands == 0 || operands > kMaxOperands) {
    fail(value, "reduce: there are ", operands, " operands; expected 1 to ", kMaxOperands);
  }
}

std::vector<Fold> detail::folds_of(const Exprs& operands, const Trace& join) {
  std::vector<Fold> folds;
  const std::vector<Value>& state = join.program.results;
  if (state.size() != operands.size()) {
    fail(value, operands.size(), " operands are given; expected the ", state.size(),
         " that the join was traced for");
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const DType dtype = operands[i].dtype();
    if (widened(dtype) != state[i].dtype) {
      fail(type, "operand ", i, " has type ", dtype, "; expected ", state[i].dtype,
           ", which the join was traced for");
    }
    folds.push_back({kNoReducer, state[i].dtype, is_float8(dtype) ? widened(dtype) : dtype});
  }
  return folds;
}

Join::Sides Join::placeholders(const Exprs& operands) {
  check_operand_count(operands.size());
  const std::uint64_t identity = new_identity();
  const auto placeholder = [&](Op side, std::size_t operand) {
    auto term = primitive(side, operand, widened(operands[operand].dtype()));
    term->trace = identity;
    return Term::share(std::move(term));
  };
  Sides sides;
  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    sides.left.push_back(placeholder(Op::left, operand));
    sides.right.push_back(placeholder(Op::right, operand));
  }
  return sides;
}

void Join::record(const Sides& sides, const Exprs& results) {
  Builder builder("reduce");
  if (results.size() != sides.left.size()) {
    builder.refuse(value, "the join returns ", results.size(),
                   results.size() == 1 ? " value" : " values", "; expected ", sides.left.size(),
                   ", one for each operand");
  }
  std::vector<Value> state;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Term& own = Term::of(sides.left[i]);
    const Term& result = Term::of(results[i]);
    if (!result.inputs.empty()) {
      builder.refuse(value, "the join uses an array or an index; expected only its arguments and",
                     " scalars, so pass that as another operand");
    }
    if (result.trace != 0 && result.trace != own.trace) {
      builder.refuse(value, "the join uses a value from another; expected only its own arguments");
    }
    if ((result.is_weak ? promote(own, result) : widened(result.dtype())) != own.dtype()) {
      builder.refuse(type, "the join returns ", result.dtype(), " for operand ", i, "; expected ",
                     own.dtype(), ", so cast the value to that, or the operand to ",
                     result.dtype());
    }
    state.push_back(builder.take(result, own.dtype()));
  }
  const auto& scalars = builder.term().scalars;
  trace_ = std::make_shared<const Trace>(
      Trace{builder.program_of(std::move(state)), {scalars.begin(), scalars.end()}});
}

}  // namespace axfold
