#include "api/fused_steps.hpp"

#include "gpu/map/backend.hpp"

namespace axfold::detail {
namespace {

// The map, each step's values and number, and then what is summed.
Exprs expressions_in(const std::vector<FusedSteps::Step>& steps, const Expr& map,
                     const Exprs& summed) {
  Exprs all{map};
  for (const FusedSteps::Step& step : steps) all.insert(all.end(), {step.values, step.number});
  all.insert(all.end(), summed.begin(), summed.end());
  return all;
}

}  // namespace

FusedSteps::FusedSteps(const std::vector<Step>& steps, const Expr& map, const Exprs& summed,
                       const Axes& axes)
    : FusedSteps(expressions_in(steps, map, summed), steps, axes) {}

FusedSteps::FusedSteps(Exprs operands, const std::vector<Step>& steps, const Axes& axes)
    : Mapping(Fusion(operands, "the steps"), operands[0].dtype(), std::nullopt, 0),
      operands_(std::move(operands)) {
  if (steps.empty() || fusion_.device() == Device::cpu() || result().size() == 0) return;
  const Layout layout(fusion_.model(), axes, true);
  const View numbers = View::from_bytes(&kNeverRead, steps[0].number.dtype(), layout.result_shape(),
                                        fusion_.device());
  problem_ = {problem_in(layout), {}, layout.operand(numbers, "out")};
  problem_.map.pattern = pattern_of(problem_.map.inputs[problem_.map.leader]);
  problem_.map.values = without_last_rounding(fusion_.program_of(0));
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Register scalar = fusion_.program_of(2 * i + 2).code[0].arguments[0];
    problem_.steps.push_back(
        {steps[i].fold, fusion_.program_of(2 * i + 1), scalar, steps[i].is_written});
    if (steps[i].is_written) later_shapes_.push_back(layout.result_shape());
  }
  for (std::size_t i = 2 * steps.size() + 1; i < operands_.size(); ++i)
    problem_.summed.push_back(fusion_.program_of(i));
  if (problem_.summed.empty() || plan_band_sums(axes)) backend_ = gpu::make_backend(problem_);
}

// False if the kernel would take the rows in another order than the sum's.
bool FusedSteps::plan_band_sums(const Axes& axes) {
  const Walk& rows = problem_.numbers.kept;
  if (problem_.map.rows == 1 || rows.rank() > 1) return false;
  // Taller bands leave fewer sums to write, but need more shared memory, and more rows to fill a
  // GPU.
  const bool are_tall =
      std::ssize(problem_.summed) * problem_.map.length <= 4096 && result().size() >= 1 << 25;
  problem_.band_levels = are_tall ? 4 : 3;
  Dims shape = result().shape();
  const auto is_along = reduced_axes(axes, shape.size());
  std::int64_t bands = problem_.bands();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!is_along[static_cast<std::size_t>(axis)] && shape[axis] > 1)
      shape[axis] = std::exchange(bands, 1);
  }
  const View sums = View::from_bytes(&kNeverRead, problem_.numbers.dtype, shape, fusion_.device());
  problem_.band_sums = Layout(sums, axes, true).operand(sums, "out");
  later_shapes_.insert(later_shapes_.end(), problem_.summed.size(), shape);
  return true;
}

void FusedSteps::run(std::span<const View> outs, Stream stream) const {
  const Fusion::Arguments arguments = fusion_.arguments_of(operands_);
  std::vector<Destination> destinations(outs.size());
  Call call = checked_call(arguments, outs[0], {stream}, 0, destinations[0]);
  for (std::size_t i = 1; i < outs.size(); ++i)
    destinations[i].data = static_cast<std::byte*>(outs[i].mutable_data());
  call.outputs = destinations;
  backend_->run(call);
}

}  // namespace axfold::detail
