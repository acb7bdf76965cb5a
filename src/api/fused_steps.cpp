#include "api/fused_steps.hpp"

#include <algorithm>
#include <bit>

#include "cpu/map/backend.hpp"
#include "expr/builder.hpp"
#include "gpu/map/backend.hpp"

namespace axfold::detail {
namespace {

// Each step's values and number, the map, and then what is summed.
Exprs expressions_in(const std::vector<FusedSteps::Step>& steps, const Expr& map,
                     const Exprs& summed) {
  Exprs all;
  for (const FusedSteps::Step& step : steps) all.insert(all.end(), {step.values, step.number});
  all.push_back(map);
  all.insert(all.end(), summed.begin(), summed.end());
  return all;
}

// `whole` is the program of expressions_in. Sums that do not use each other become one step.
std::vector<StepsProblem::Step> grouped(const std::vector<FusedSteps::Step>& steps,
                                        const Program& whole) {
  std::vector<StepsProblem::Step> groups;
  std::vector<Value> results;  // of the last
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Value values = whole.results[2 * i];
    const auto uses_the_last = [&](const Instruction& instruction) {
      return instruction.op == Op::scalar &&
             std::ranges::count(groups.back().numbers, instruction.arguments[0],
                                &StepsProblem::Number::scalar) > 0;
    };
    if (i == 0 || steps[i].fold != Stat::sum || steps[i - 1].fold != Stat::sum ||
        results.size() == StepsProblem::kMaxSums ||
        std::ranges::any_of(part_of(whole, {values}).code, uses_the_last)) {
      groups.push_back({steps[i].fold, {}, {}});
      results.clear();
    }
    results.push_back(values);
    groups.back().values = part_of(whole, results);
    groups.back().numbers.push_back(
        {whole.code[whole.results[2 * i + 1].re].arguments[0], steps[i].is_written});
  }
  return groups;
}

// Moves what the map computes from scalars alone into a last step. A GPU's compiler does so itself.
void hoist_row_numbers(StepsProblem& problem) {
  const Program whole = problem.map.values;
  Program& map = problem.map.values;
  std::vector<bool> varies;
  std::vector<Value> hoisted;
  std::vector<StepsProblem::Number> numbers;
  for (const Instruction& instruction : whole.code) {
    const std::span arguments(instruction.arguments.data(), arity_of(instruction.op));
    varies.push_back(instruction.op == Op::input ||
                     std::ranges::any_of(arguments, [&](Register each) { return varies[each]; }));
    for (const Register each : arguments) {
      Instruction& source = map.code[each];
      if (!varies.back() || varies[each] || arity_of(source.op) == 0 || map.scalars == kMaxScalars)
        continue;
      hoisted.push_back({source.type, each, each});
      numbers.push_back({map.scalars, false});
      source = {Op::scalar, source.type, {static_cast<Register>(map.scalars++)}};
    }
  }
  if (hoisted.empty()) return;
  problem.steps.push_back({std::nullopt, part_of(whole, hoisted), numbers});
  map = part_of(map, map.results);
}

}  // namespace

FusedSteps::FusedSteps(const std::vector<Step>& steps, const Expr& map, const Exprs& summed,
                       const Axes& axes, int threads)
    : FusedSteps(expressions_in(steps, map, summed), steps, axes, threads) {}

FusedSteps::FusedSteps(Exprs operands, const std::vector<Step>& steps, const Axes& axes,
                       int threads)
    : Mapping(Fusion(operands, "the steps"), operands[2 * steps.size()].dtype(), std::nullopt,
              threads),
      operands_(std::move(operands)) {
  if (steps.empty() || result().size() == 0) return;
  const Layout layout(fusion_.model(), axes, true);
  const View numbers = View::from_bytes(&kNeverRead, steps[0].number.dtype(), layout.result_shape(),
                                        fusion_.device());
  const Program& whole = fusion_.program();
  problem_ = {problem_in(layout), grouped(steps, whole), layout.operand(numbers, "out")};
  problem_.map.pattern = pattern_of(problem_.map.inputs[problem_.map.leader]);
  problem_.map.values = without_last_rounding(
      part_of(whole, {whole.results.begin() + 2 * std::ssize(steps), whole.results.end()}));
  for (const Step& step : steps) {
    if (step.is_written) later_shapes_.push_back(layout.result_shape());
  }
  if (problem_.column_sums() > 0 && !plan_band_sums(axes)) return;
  const bool is_on_cpu = fusion_.device() == Device::cpu();
  if (is_on_cpu) hoist_row_numbers(problem_);
  backend_ = is_on_cpu ? cpu::make_backend(problem_) : gpu::make_backend(problem_);
}

// Taller bands leave fewer sums to write, but fewer bands to share out. On a GPU they also need
// more shared memory.
int FusedSteps::choose_band_levels() const {
  const MapProblem& map = problem_.map;
  if (map.device == Device::cpu()) {
    const auto levels =
        static_cast<int>(std::bit_width(static_cast<std::uint64_t>(map.rows / 128)));
    return std::clamp(levels, 3, StepsProblem::kMaxBandLevels);
  }
  const std::int64_t sums = problem_.column_sums();
  const bool needs_many_threads = sums > 1 && size_of(map.out.dtype) == 2;
  return sums * map.length <= 4096 && result().size() >= 1 << 25 && !needs_many_threads ? 4 : 3;
}

// False if the kernel would take the rows in another order than the sum's.
bool FusedSteps::plan_band_sums(const Axes& axes) {
  const Walk& rows = problem_.numbers.kept;
  if (problem_.map.rows == 1 || rows.rank() > 1) return false;
  problem_.band_levels = choose_band_levels();
  Dims shape = result().shape();
  const auto is_along = reduced_axes(axes, shape.size());
  std::int64_t bands = problem_.bands();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!is_along[static_cast<std::size_t>(axis)] && shape[axis] > 1)
      shape[axis] = std::exchange(bands, 1);
  }
  const View sums = View::from_bytes(&kNeverRead, problem_.numbers.dtype, shape, fusion_.device());
  problem_.band_sums = Layout(sums, axes, true).operand(sums, "out");
  later_shapes_.insert(later_shapes_.end(), static_cast<std::size_t>(problem_.column_sums()),
                       shape);
  return true;
}

void FusedSteps::run(std::span<const View> outs, const MapRunOptions& options) const {
  Fusion::Arguments arguments = fusion_.arguments_of(operands_);
  const std::span scalars(arguments.scalars.data(), problem_.map.values.scalars);
  std::ranges::fill(scalars.subspan(fusion_.program().scalars), 0);  // those that were hoisted
  std::vector<Destination> destinations(outs.size());
  Call call = checked_call(arguments, outs[0], options, 0, destinations[0]);
  for (std::size_t i = 1; i < outs.size(); ++i)
    destinations[i].data = static_cast<std::byte*>(outs[i].mutable_data());
  call.outputs = destinations;
  call.scalars = scalars;
  backend_->run(call);
}

}  // namespace axfold::detail
