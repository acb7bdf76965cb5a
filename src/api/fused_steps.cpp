#include "api/fused_steps.hpp"

#include "gpu/map/backend.hpp"

namespace axfold::detail {
namespace {

// The map, and then each step's values and number.
Exprs expressions_in(const std::vector<FusedSteps::Step>& steps, const Expr& map) {
  Exprs all{map};
  for (const FusedSteps::Step& step : steps) all.insert(all.end(), {step.values, step.number});
  return all;
}

}  // namespace

FusedSteps::FusedSteps(const std::vector<Step>& steps, const Expr& map, const Axes& axes)
    : FusedSteps(expressions_in(steps, map), steps, axes) {}

FusedSteps::FusedSteps(Exprs operands, const std::vector<Step>& steps, const Axes& axes)
    : Mapping(Fusion(operands, "the steps"), operands[0].dtype(), std::nullopt, 0),
      operands_(std::move(operands)) {
  if (steps.empty() || fusion_.device() == Device::cpu() || result().size() == 0) return;
  const Layout layout(fusion_.model(), axes, true);
  row_shape_ = layout.result_shape();
  const View numbers =
      View::from_bytes(&kNeverRead, steps[0].number.dtype(), row_shape_, fusion_.device());
  problem_ = {problem_in(layout), {}, layout.operand(numbers, "out")};
  problem_.map.pattern = pattern_of(problem_.map.inputs[problem_.map.leader]);
  problem_.map.values = without_last_rounding(fusion_.program_of(0));
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Register scalar = fusion_.program_of(2 * i + 2).code[0].arguments[0];
    problem_.steps.push_back(
        {steps[i].fold, fusion_.program_of(2 * i + 1), scalar, steps[i].is_written});
  }
  backend_ = gpu::make_backend(problem_);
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
