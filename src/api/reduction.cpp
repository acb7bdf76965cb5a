#include "api/reduction.hpp"

#include <algorithm>

#include "base/dtypes.hpp"
#include "plan/checks.hpp"
#include "plan/reducer_type.hpp"
#include "plan/typing.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

void check_options(const Dims& input, const OptionOperands& options) {
  const auto& [weights, where] = options;
  if (weights && weights->rank() != 0 && weights->rank() != input.size()) {
    fail(value, "weights has shape ", weights->shape(), "; expected a scalar or rank ",
         input.size(), ", with length 1 on the axes to broadcast");
  }
  if (weights) check_broadcasts(weights->shape(), input, "weights");
  if (where) check_where(*where, input);
}

// A transposed array is then read as fast as any other.
void follow_memory_if_order_is_free(Problem& problem) {
  Walk& walk = problem.inputs[0].reduced;
  const auto order_is_free = [&](const Fold& fold) {
    const ReducerRules& rules = kReducerRules[fold.reducer];
    return ignores_order(rules, is_integral(fold.accumulator)) ||
           (rules.stat == Stat::mean &&
            sums_exactly(fold, problem.inputs[0].dtype, problem.length));
  };
  if (walk.rank() > 1 && problem.inputs.size() == 1 && !problem.values &&
      std::ranges::all_of(problem.folds, order_is_free)) {
    walk = in_memory_order(walk);
  }
}

}  // namespace

void check_where(const ViewOrExpr& where, const Dims& input) {
  if (where.dtype() != DType::boolean)
    fail(type, "where has type ", where.dtype(), "; expected bool");
  check_broadcasts(where.shape(), input, "where");
}

Fusion OptionOperands::fused_with(const Expr& input, std::string_view operation) const {
  if (!are_computed()) return {{&input, 1}, operation};
  on_behalf_of(operation, [&] { check_options(input.shape(), *this); });
  Exprs operands{input};
  if (weights) operands.push_back(weights->expr());
  if (where) operands.push_back(where->expr());
  return {operands, operation};
}

void OptionOperands::bind(const Fusion& fusion, Fusion::Arguments& arguments) const {
  if (weights) fusion.bind(1, *weights, "weights", arguments);
  if (where) fusion.bind(weights ? 2 : 1, *where, "where", arguments);
}

Reduction::Reduction(const Layout& layout, Device device, int threads, Slicing slicing)
    : layout_(layout), slicing_(std::move(slicing)) {
  check_threads(threads);
  problem_.device = device;
  problem_.outputs = layout_.outputs();
  problem_.length = layout_.length();
  problem_.sheet_outputs = layout_.sheet_outputs();
  problem_.max_threads = threads;
  problem_.segments = layout_.segments();
}

Reduction::Reduction(const View& input, const Axes& axes, bool keepdims, int threads,
                     const Slicing& slicing)
    : Reduction(slicing.layout_of(input, axes, keepdims), input.device(), threads, slicing) {
  add_input(input, "the input");
}

Reduction::Reduction(const Fusion& fusion, const Axes& axes, bool keepdims, int threads,
                     const Slicing& slicing)
    : Reduction(slicing.layout_of(fusion.model(), axes, keepdims), fusion.device(), threads,
                slicing) {
  problem_.inputs = fusion.operands(layout_);
  problem_.values = fusion.program();
  problem_.leader = fusion.leader();
}

void Reduction::add_input(const View& view, std::string_view role) {
  check_device(view, problem_.device, role);
  problem_.inputs.push_back(layout_.operand(view, role));
}

void Reduction::add_options(const Dims& input, const OptionOperands& options) {
  problem_.has_mask = options.where.has_value();
  if (problem_.computes_options()) return;
  check_options(input, options);
  if (options.weights) add_input(*options.weights->view(), "weights");
  if (options.where) add_input(*options.where->view(), "where");
}

void Reduction::prepare(const Call& likely, std::span<Destination> destinations,
                        std::span<const View> outs) {
  if (!outs.empty() && outs.size() != destinations.size()) refuse_count(outs.size());
  direct(destinations, outs);
  slicing_.check_folds(problem_, likely);
  if (std::ranges::find(result_shape(), 0) != result_shape().end()) return;
  for (std::size_t fold = outs.size(); fold < destinations.size(); ++fold) {
    const View model = View::from_bytes(this, problem_.folds[fold].result, result_shape());
    layout_.walk_result(model, destinations[fold].walk);
    destinations[fold].slice_stride = layout_.slice_stride(model);
  }
  follow_memory_if_order_is_free(problem_);
  problem_.pattern = pattern_of(problem_.inputs[problem_.leader]);
  backend_ = slicing_.make_backend(problem_, likely);
}

void Reduction::set_values(const Fusion::Arguments& arguments, Call& call) const {
  std::copy_n(arguments.addresses.begin(), problem_.value_inputs(), call.inputs.begin());
  if (problem_.values) call.scalars = {arguments.scalars.data(), problem_.values->scalars};
}

void Reduction::execute(const Call& call, std::span<Destination> destinations,
                        std::span<const View> outs) const {
  direct(destinations, outs);
  const std::size_t needed = call.workspace.data == nullptr ? 0 : workspace_bytes();
  check_workspace(call.workspace, needed);
  check_disjoint(problem_, call, outs, needed);
  if (problem_.segments) {
    check_offsets(*problem_.segments, call.offsets, problem_.device, problem_.length,
                  needing_elements(problem_, call));
  }
  if (slicing_.groups) {
    const Region labels{"labels", call.labels, extent_of(slicing_.groups->labels)};
    check_apart({"the workspace", call.workspace.data, {0, static_cast<std::int64_t>(needed)}},
                labels);
    for (const View& out : outs) check_apart({"out", out.data(), extent_of(out)}, labels);
  }
  if (backend_) backend_->run(call);
}

void Reduction::direct(std::span<Destination> destinations, std::span<const View> outs) const {
  for (std::size_t fold = 0; fold < outs.size(); ++fold) {
    check_out(outs[fold], problem_.folds[fold].result, result_shape(), problem_.device);
    destinations[fold].data = static_cast<std::byte*>(outs[fold].mutable_data());
    layout_.walk_result(outs[fold], destinations[fold].walk);
    destinations[fold].slice_stride = layout_.slice_stride(outs[fold]);
  }
}

void Reduction::refuse_count(std::size_t outs) const {
  fail(value, outs, " outputs are given; expected ", problem_.folds.size());
}

DType Reduction::result_dtype(std::size_t number, std::string_view kind) const {
  if (number >= problem_.folds.size()) {
    fail(value, kind, ' ', number, " is out of range; expected 0 to ", problem_.folds.size() - 1);
  }
  return problem_.folds[number].result;
}

std::string Reduction::explain(std::string_view operation) const {
  std::string lines = text(operation, " on ", problem_.device, ": ", problem_.outputs,
                           " sequences of ", problem_.length, '\n');
  lines += slicing_.describe(problem_);
  for (std::size_t i = 0; i < problem_.inputs.size(); ++i) {
    const Operand& operand = problem_.inputs[i];
    lines += text(problem_.role_of(i), ": ", operand.is_index ? "an index" : name_of(operand.dtype),
                  "; kept ", operand.kept, "; reduced ", operand.reduced, '\n');
  }
  const auto describe = [&](std::string_view name, const std::optional<Program>& program) {
    if (!program) return;
    lines +=
        text(name, ": ", program->code.size(), " operations, ", program->scalars, " scalars\n");
  };
  describe("expression", problem_.values);
  describe("join", problem_.join);
  for (std::size_t i = 0; i < problem_.folds.size(); ++i) {
    const Fold& fold = problem_.folds[i];
    lines += problem_.join ? text("operand ", i) : name_of(kReducerRules[fold.reducer].stat);
    lines += text(": accumulates in ", fold.accumulator, ", gives ", fold.result, ' ',
                  result_shape(), '\n');
  }
  return backend_ ? lines + backend_->describe() : lines;
}

Array allocate_result(std::string_view operation, const Dims& shape, DType dtype, Device device,
                      Stream stream) {
  return on_behalf_of(operation, [&] { return Array(shape, dtype, device, stream); });
}

}  // namespace axfold::detail
