#include "cpu/kernels/squares.hpp"

#include <algorithm>

#include "base/dtypes.hpp"
#include "cpu/kernels/statistics.hpp"

namespace axfold::detail::cpu {

std::optional<Program> without_last_square(const Problem& problem) {
  if (!problem.values || problem.join || problem.folds.size() != 1 ||
      problem.wrapping != Wrapping::plain || problem.folds[0].is_range_safe) {
    return std::nullopt;
  }
  const Fold& fold = problem.folds[0];
  const Value& result = problem.values->results[0];
  const Instruction& last = problem.values->code.back();
  // A wider accumulator would square after widening, and so round differently.
  if (!kCpuRules[fold.reducer].is_a_sum() || result.dtype != fold.accumulator ||
      category_of(result.dtype) != Category::floating ||
      result.re + std::size_t{1} != problem.values->code.size() || last.op != Op::multiply ||
      last.arguments[0] != last.arguments[1]) {
    return std::nullopt;
  }
  Program roots = *problem.values;
  roots.results[0] = {result.dtype, last.arguments[0], last.arguments[0]};
  roots.code.pop_back();
  return roots;
}

void square_on_loading(const Target& target, const Fold& fold, FoldKernels& kernels) {
  const VectorLeaves squaring = target.squaring_leaves(fold.accumulator);
  kernels.vector.fold = squaring.fold;
  kernels.vector.fused_columns = squaring.fused_columns;
  kernels.vector.fused_rows = squaring.fused_rows;
  kernels.vector.fused_differences = squaring.fused_differences;
  kernels.scalar.fold = squaring_fold(fold.accumulator);
}

bool is_plain_difference(const Problem& problem, const Program& program) {
  const std::vector<Instruction>& code = program.code;
  if (problem.inputs.size() != 2 || code.size() != 3 || code[2].op != Op::subtract ||
      program.results[0].re != 2 || code[2].arguments[0] == code[2].arguments[1]) {
    return false;
  }
  const Operand& first = problem.inputs[0];
  const auto same = [](const Walk& a, const Walk& b) {
    return a.rank() == 1 && b.rank() == 1 && a.inner().stride == b.inner().stride;
  };
  return code[0].op == Op::input && code[1].op == Op::input && problem.pattern == Pattern::rows &&
         first.reduced.inner().stride == static_cast<int64>(size_of(first.dtype)) &&
         std::ranges::all_of(problem.inputs, [&](const Operand& input) {
           return input.dtype == problem.folds[0].accumulator && same(input.kept, first.kept) &&
                  same(input.reduced, first.reduced);
         });
}

}  // namespace axfold::detail::cpu
