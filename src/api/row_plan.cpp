// softmax, log_softmax, layer_norm and rms_norm, and their plans.
#include <cmath>

#include "api/mapping.hpp"
#include "api/plan_cache.hpp"
#include "api/reduction.hpp"
#include "api/row_steps.hpp"
#include "base/environment.hpp"
#include "base/float_environment.hpp"
#include "cpu/map/backend.hpp"
#include "expr/builder.hpp"
#include "gpu/map/backend.hpp"
#include "plan/checks.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door
using enum Error::Kind;

// A weight or a bias, as it broadcasts to the input.
View along_rows(const View& given, const Dims& input, const Axes& axes, std::string_view role) {
  const auto is_along = reduced_axes(axes, input.size());
  Dims named;
  for (int axis = 0; axis < input.size(); ++axis) {
    if (is_along[static_cast<std::size_t>(axis)]) named.push_back(axis);
  }
  const int skipped = named.size() - given.rank();
  if (skipped < 0 || given.rank() == 0) return given;
  Dims shape;
  Dims strides;
  Dims row;
  for (int axis = 0; axis < input.size(); ++axis) shape.push_back(1), strides.push_back(0);
  for (const std::int64_t axis : named) row.push_back(input[static_cast<int>(axis)]);
  for (int own = 0; own < given.rank(); ++own) {
    const auto axis = static_cast<int>(named[skipped + own]);
    shape[axis] = given.shape()[own];
    strides[axis] = given.byte_strides()[own];
    if (shape[axis] != 1 && shape[axis] != input[axis]) {
      fail(value, role, " has shape ", given.shape(), "; expected that of a row, ", row,
           ", or the input's rank");
    }
  }
  return View::from_bytes(given.data(), given.dtype(), shape, strides, given.device());
}

// Each use of a weak scalar makes a new one, which a later run could not replace.
Expr with_own_type(const ViewOrExpr& given) {
  const Expr expr = given.expr();
  return Term::of(expr).is_weak ? cast(expr, expr.dtype()) : expr;
}

RowOperands operands_of(const ViewOrExpr& input, const Axes& axes, const RowRunOptions& options) {
  const auto factor = [&](const std::optional<View>& given,
                          std::string_view role) -> std::optional<Expr> {
    if (!given) return std::nullopt;
    if (is_complex(given->dtype()))
      fail(type, role, " has type ", given->dtype(), "; expected a real type");
    check_device(*given, input.device(), role);
    View laid = along_rows(*given, input.shape(), axes, role);
    check_broadcasts(laid.shape(), input.shape(), role);
    return laid;
  };
  RowOperands operands{
      with_own_type(input), {}, factor(options.weight, "weight"), factor(options.bias, "bias")};
  if (options.where) {
    check_where(*options.where, input.shape());
    operands.where = with_own_type(*options.where);
    if (const View* view = options.where->view()) check_device(*view, input.device(), "where");
  }
  return operands;
}

DType result_of(DType input, const RowOptions& options) {
  if (category_of(input) != Category::floating) {
    fail(type, "the input has type ", input,
         "; expected a real floating type, so convert it first");
  }
  const DType result = options.dtype.value_or(is_float8(input) ? DType::float32 : input);
  if (category_of(result) != Category::floating || is_float8(result)) {
    fail(type, "dtype is ", result, "; expected float16, bfloat16, float32 or float64");
  }
  return result;
}

RowSteps::Settings settings_of(RowOperation operation, DType input, const RowOptions& options) {
  const bool is_norm = operation == RowOperation::layer_norm || operation == RowOperation::rms_norm;
  if (options.where && is_norm)
    fail(value, "where is given, but only softmax and log_softmax take it");
  if ((options.weight || options.eps) && !is_norm) {
    fail(value, options.weight ? "weight" : "eps",
         " is given, but only layer_norm and rms_norm take it");
  }
  if (options.bias && operation != RowOperation::layer_norm)
    fail(value, "bias is given, but only layer_norm takes it");

  const auto is_wide = [](const std::optional<View>& view) {
    return view && view->dtype() == DType::float64;
  };
  const bool wide = input == DType::float64 || options.dtype == DType::float64 ||
                    is_wide(options.weight) || is_wide(options.bias);
  const DType accumulator = wide ? DType::float64 : DType::float32;
  const double eps = options.eps.value_or(operation == RowOperation::layer_norm ? 1e-5 : 1e-6);
  const DefaultFloatEnvironment environment;
  const double held = wide ? eps : static_cast<float>(eps);
  if (!(eps >= 0) || std::isinf(held) || (held == 0 && eps != 0)) {
    fail(value, "eps is ", eps, "; expected 0, or a positive number that ", accumulator, " holds");
  }
  return {operation, accumulator, held + 0.0, options.axes, options.threads};
}

}  // namespace

std::string_view name_of(RowOperation operation) {
  constexpr std::array kNames{"softmax", "log_softmax", "layer_norm", "rms_norm"};
  const auto number = static_cast<std::size_t>(operation);
  if (number >= kNames.size()) fail(value, number, " is not a value of RowOperation");
  return kNames[number];
}

class RowPlan::Implementation : public Mapping {
 public:
  Implementation(const RowSteps::Settings& settings, const RowOperands& operands, DType dtype,
                 const RowOptions& options)
      : Mapping(Fusion(operands.all(), "the operands"), dtype, options.out, options.threads),
        axes_(options.axes),
        given_{options.where.has_value(), options.weight.has_value(), options.bias.has_value()},
        problem_{settings.operation,
                 {},
                 settings.eps,
                 problem_in(Layout(fusion_.model(), options.axes, false))} {
    // Also where a fused kernel could take more, so that no call depends on layout or device.
    if (constexpr auto kMost = kMaxExprInputs - RowSteps::kMaxArrays;
        fusion_.inputs().size() > kMost)
      fail(value, "the operands have more than ", kMost, " arrays; compute a part of them first");
    if (result().size() == 0) return;
    make_programs(operands, settings.accumulator);
    problem_.map.pattern = pattern_of(problem_.map.inputs[problem_.map.leader]);
    if (environment("AXFOLD_TEST_ROW_STEPS").empty()) {
      backend_ = result().device() == Device::cpu() ? cpu::make_backend(problem_)
                                                    : gpu::make_backend(problem_);
    }
    if (!backend_) steps_.emplace(settings, operands, result());
  }

  void run(const ViewOrExpr& input, const View& out, const RowRunOptions& options) const {
    if (given_ != std::array{options.where.has_value(), options.weight.has_value(),
                             options.bias.has_value()}) {
      fail(value,
           "where, weight and bias are not those that the plan was made with; expected each of "
           "those with each run");
    }
    Fusion::Arguments arguments;
    std::size_t operand = 0;
    fusion_.bind(operand++, input, "the input", arguments);
    if (options.where) fusion_.bind(operand++, *options.where, "where", arguments);
    const auto bind = [&](const View& given, std::string_view role) {
      fusion_.bind(operand++, along_rows(given, input.shape(), axes_, role), role, arguments);
      check_apart({"out", out.data(), extent_of(out)}, {role, given.data(), extent_of(given)});
    };
    if (options.weight) bind(*options.weight, "weight");
    if (options.bias) bind(*options.bias, "bias");

    const MapRunOptions rest{options.stream, options.workspace, options.executor};
    Destination destination;
    Call call = checked_call(arguments, out, rest, workspace_bytes(), destination);
    std::ranges::copy(own_scalars_, arguments.scalars.begin() + std::ssize(call.scalars));
    call.scalars = {call.scalars.data(), call.scalars.size() + own_scalars_.size()};
    if (backend_) backend_->run(call);
    if (steps_) steps_->run(operands_of(input, axes_, options), out, rest);
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    if (steps_) return steps_->workspace_bytes();
    return backend_ ? backend_->workspace_bytes() : 0;
  }

  [[nodiscard]] std::string_view name() const { return name_of(problem_.operation); }
  [[nodiscard]] std::string explain() const {
    return describe(name(), problem_.map) + (steps_ ? steps_->describe() : "");
  }

 private:
  // They number inputs and scalars as the fusion does, and have scalars of their own after those.
  void make_programs(const RowOperands& operands, DType accumulator) {
    const Expr elements = operands.elements(accumulator);
    const Expr normalized = Term::share(primitive(Op::left, 0, accumulator));
    const Expr finished = operands.finished(problem_.operation, normalized, result().dtype());
    const auto program_of = [&](const Expr& wanted) {
      Builder builder("the operands");
      for (const Expr& each : operands.all()) builder.take(Term::of(each));
      for (const Expr& each : {elements, finished}) builder.take(Term::of(each));
      const auto& scalars = builder.term().scalars;
      own_scalars_.assign(scalars.begin() + fusion_.program().scalars, scalars.end());
      return builder.program_of({builder.take(Term::of(wanted))});
    };
    problem_.only_scales = !operands.where && (operands.weight || !operands.bias) &&
                           Fusion({&operands.input, 1}, "the input").is_plain();
    problem_.elements = program_of(elements);
    problem_.map.values = without_last_rounding(program_of(finished));
  }

  Axes axes_;
  std::array<bool, 3> given_;
  RowProblem problem_;
  std::vector<ScalarSlot>
      own_scalars_;  // what the mask leaves in place of an element, and its result
  std::optional<RowSteps> steps_;
};

RowPlan::RowPlan(RowOperation operation, const ViewOrExpr& input, const RowOptions& options)
    : implementation_(on_behalf_of(name_of(operation), [&] {
        const DType result = result_of(input.dtype(), options);
        const RowSteps::Settings settings = settings_of(operation, input.dtype(), options);
        return std::make_shared<const Implementation>(
            settings, operands_of(input, options.axes, run_options_of(options)), result, options);
      })) {}

void RowPlan::run(const ViewOrExpr& input, const View& out, const RowRunOptions& options) const {
  on_behalf_of(implementation_->name(), [&] { implementation_->run(input, out, options); });
}

const Dims& RowPlan::result_shape() const { return implementation_->result().shape(); }
DType RowPlan::result_dtype() const { return implementation_->result().dtype(); }
Device RowPlan::device() const { return implementation_->result().device(); }
std::size_t RowPlan::workspace_bytes() const { return implementation_->workspace_bytes(); }
std::string RowPlan::explain() const { return implementation_->explain(); }

namespace {

Array normalize_rows(RowOperation operation, const ViewOrExpr& input, const RowOptions& options) {
  const auto plan = cached_plan<RowPlan>(input.device(), input.shape(), operation, input, options);
  Array result = options.out ? Array(*options.out, nullptr, options.stream)
                             : allocate_result(name_of(operation), input.shape(),
                                               plan.result_dtype(), plan.device(), options.stream);
  plan.run(input, result, run_options_of(options));
  return result;
}

}  // namespace

Array softmax(const ViewOrExpr& input, const RowOptions& options) {
  return normalize_rows(RowOperation::softmax, input, options);
}

Array log_softmax(const ViewOrExpr& input, const RowOptions& options) {
  return normalize_rows(RowOperation::log_softmax, input, options);
}

Array layer_norm(const ViewOrExpr& input, const RowOptions& options) {
  return normalize_rows(RowOperation::layer_norm, input, options);
}

Array rms_norm(const ViewOrExpr& input, const RowOptions& options) {
  return normalize_rows(RowOperation::rms_norm, input, options);
}

}  // namespace axfold
