#include "plan/matmul_problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "plan/reducer_table.hpp"

namespace axfold::detail {
namespace {

// Fewer would not fill a vector or a tile.
constexpr std::int64_t kFewColumns = 16;

bool sums_products_of_inputs(const Problem& problem) {
  if (!problem.values || problem.join || problem.segments || problem.folds.size() != 1 ||
      problem.wrapping != Wrapping::plain || problem.inputs.size() != 2 || problem.length == 0) {
    return false;
  }
  const Fold& fold = problem.folds[0];
  const std::vector<Instruction>& code = problem.values->code;
  const auto loads_a_real = [&](const Instruction& instruction) {
    if (instruction.op != Op::input) return false;
    const Operand& input = problem.inputs[instruction.arguments[0]];
    return !input.is_index && !is_complex(input.dtype);
  };
  return kReducerRules[fold.reducer].stat == Stat::sum &&
         category_of(fold.accumulator) == Category::floating && code.size() == 3 &&
         loads_a_real(code[0]) && loads_a_real(code[1]) && code[2].op == Op::multiply &&
         code[2].type == fold.accumulator && problem.values->results[0].re == 2;
}

}  // namespace

std::optional<MatmulProblem> MatmulProblem::of(const Problem& reduction, const Walk& out) {
  if (!sums_products_of_inputs(reduction)) return std::nullopt;
  const std::array walks{reduction.inputs[0].kept, reduction.inputs[1].kept};
  // Each walk has merged the axes that it could, so an axis here starts wherever either has one.
  std::set<std::int64_t, std::greater<>> steps;
  for (const Walk& walk : walks) {
    std::int64_t step = reduction.outputs;
    for (int axis = 0; axis < walk.rank(); ++axis) steps.insert(step /= walk[axis].size);
  }
  const auto moves_alone = [&](std::size_t input) {
    return std::ranges::any_of(steps, [&](std::int64_t step) {
      return walks[input].offset(step) != 0 && walks[1 - input].offset(step) == 0;
    });
  };
  // A constant factor, such as the gradient of a total, has rows all the same.
  Moves if_neither = Moves::both_or_neither;
  if (moves_alone(0) != moves_alone(1)) if_neither = only(moves_alone(0) ? 1 : 0);
  MatmulProblem matmul;
  std::int64_t outer_step = reduction.outputs;
  for (const std::int64_t step : steps) {
    const bool first_stays = walks[0].offset(step) == 0;
    const bool second_stays = walks[1].offset(step) == 0;
    Moves moves = first_stays ? if_neither : Moves::both_or_neither;
    if (first_stays != second_stays) moves = only(first_stays ? 1 : 0);
    matmul.axes_.push_back({std::exchange(outer_step, step) / step, step, moves});
  }

  const Walk rows = matmul.along(Moves::first, out);
  const Walk columns = matmul.along(Moves::second, out);
  matmul.rows = positions_in(rows);
  matmul.columns = positions_in(columns);
  matmul.batches = reduction.outputs / matmul.rows / matmul.columns;
  // Columns are computed side by side, and best stored so.
  if (std::min(matmul.rows, matmul.columns) < kFewColumns
          ? matmul.rows > matmul.columns
          : std::abs(rows.inner().stride) < std::abs(columns.inner().stride)) {
    std::swap(matmul.left, matmul.right);
    std::swap(matmul.rows, matmul.columns);
  }
  matmul.factors = reduction;
  for (std::size_t i = 0; i < walks.size(); ++i) {
    matmul.factors.inputs[i].kept =
        matmul.along(only(i), walks[i], matmul.along(Moves::both_or_neither, walks[i]));
  }
  return matmul;
}

std::pair<Walk, Walk> MatmulProblem::rows_and_columns(const Walk& outputs) const {
  return {along(only(left), outputs, along(Moves::both_or_neither, outputs)),
          along(only(right), outputs)};
}

Walk MatmulProblem::along(Moves moves, const Walk& outputs, Walk to) const {
  for (const Axis& axis : axes_) {
    if (axis.moves != moves) continue;
    std::int64_t step = positions_in(outputs);
    for (int number = 0; number < outputs.rank(); ++number) {
      const std::int64_t end = std::min(step, axis.step * axis.size);
      step /= outputs[number].size;
      const std::int64_t start = std::max(step, axis.step);
      if (start < end) to.append({end / start, outputs[number].stride * (start / step)});
    }
  }
  return to;
}

}  // namespace axfold::detail
