#include "cpu/kernels/products.hpp"

#include <algorithm>

#include "base/dtypes.hpp"
#include "cpu/kernels/statistics.hpp"

namespace axfold::detail::cpu {

std::optional<Program> without_last_product(const Problem& problem, const Target& target) {
  if (!problem.values || problem.join || problem.folds.size() != 1 ||
      problem.wrapping != Wrapping::plain || problem.folds[0].is_range_safe) {
    return std::nullopt;
  }
  const Fold& fold = problem.folds[0];
  const Value& result = problem.values->results[0];
  const Instruction& last = problem.values->code.back();
  // A wider accumulator would multiply after widening, and so round differently.
  if (!kCpuRules[fold.reducer].is_a_sum() || result.dtype != fold.accumulator ||
      category_of(result.dtype) != Category::floating ||
      result.re + std::size_t{1} != problem.values->code.size() || last.op != Op::multiply) {
    return std::nullopt;
  }
  Program factors = *problem.values;
  factors.results[0] = {result.dtype, last.arguments[0], last.arguments[1]};
  factors.code.pop_back();
  if (last.arguments[0] == last.arguments[1]) return factors;
  // Short rows are better multiplied first, and so transposed once.
  if (target.lanes_of_32_bits == 1 ||
      (problem.pattern == Pattern::rows && problem.length < int64{2} * kLineBatch))
    return std::nullopt;
  factors.results[0].dtype = result.dtype == DType::float32 ? DType::complex64 : DType::complex128;
  return factors;
}

void multiply_on_loading(const Target& target, DType factors, FoldKernels& kernels) {
  const VectorLeaves multiplying = target.multiplying_leaves(factors);
  kernels.vector.fold = multiplying.fold;
  kernels.vector.fold_lines = multiplying.fold_lines;
  kernels.vector.fused_columns = multiplying.fused_columns;
  kernels.vector.fused_rows = multiplying.fused_rows;
  kernels.vector.fused_differences = multiplying.fused_differences;
  kernels.vector.whole_rows = nullptr;
  kernels.vector.whole_differences = multiplying.whole_differences;
  kernels.scalar.fold = multiplying_fold(factors);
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
