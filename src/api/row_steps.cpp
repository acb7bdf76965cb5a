#include "api/row_steps.hpp"

#include <limits>

#include "axfold/detail/core/row_formulas.hpp"
#include "expr/term.hpp"
#include "plan/layout.hpp"

namespace axfold::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// As in row_formulas.hpp, which says why. fold(statistic, values) stores a number for each row, and
// replace(stored, values) overwrites those.
template <class Fold, class Replace>
Expr define(const RowSteps::Settings& settings, const Expr& given, double length, const Fold& fold,
            const Replace& replace) {
  using axfold::abs, axfold::exp, axfold::log1p, axfold::maximum, axfold::minimum, axfold::sqrt;
  if (settings.operation == RowOperation::softmax ||
      settings.operation == RowOperation::log_softmax) {
    const Expr x = given - fold(Stat::max, given);
    if (settings.operation == RowOperation::softmax) {
      const Expr total = fold(Stat::sum, exp(x));
      return exp(x) * replace(total, 1 / total);
    }
    const Expr tie = cast(x == 0, x.dtype());
    const Expr others = fold(Stat::sum, exp(x) - tie);
    return x - replace(others, log1p(others + (fold(Stat::sum, tie) - 1)));
  }

  const double least = given.dtype() == DType::float32 ? FloatFormat<float>::kMinNormal
                                                       : FloatFormat<double>::kMinNormal;
  const Expr given_eps = cast(settings.eps, given.dtype());
  const Expr largest = fold(Stat::max, abs(given));
  const Expr is_scaled = largest > kGreatestUnscaled || (largest < kLeastUnscaled && largest > 0);
  const Expr size = maximum(largest, maximum(sqrt(given_eps) / kGreatestUnscaled, least));
  const Expr scale = replace(largest, where(is_scaled, 1 / binade_of(minimum(size, 1 / least)), 1));
  const Expr eps =
      where(scale != 1 && given_eps > 0, maximum(given_eps * scale * scale, least), given_eps);
  const Expr x = given * scale;
  if (settings.operation == RowOperation::rms_norm) {
    const Expr squares = fold(Stat::sum, x * x);
    return x * replace(squares, rsqrt(squares / length + eps));
  }

  const Expr total = fold(Stat::sum, x);
  const Expr deviation = x - replace(total, total / length);
  const Expr deviations = fold(Stat::sum, deviation);
  const Expr offset = replace(deviations, deviations / length);
  const Expr squares = fold(Stat::sum, deviation * deviation);
  return (deviation - offset) *
         replace(squares, rsqrt(maximum(squares / length - offset * offset, 0) + eps));
}

}  // namespace

std::vector<Expr> RowOperands::all() const {
  std::vector<Expr> operands{input};
  for (const auto* option : {&where, &weight, &bias}) {
    if (*option) operands.push_back(**option);
  }
  return operands;
}

Expr RowOperands::elements(DType accumulator) const {
  const Expr x = cast(input, accumulator);
  return where ? axfold::where(*where, x, -kInfinity) : x;
}

Expr RowOperands::finished(RowOperation operation, Expr normalized, DType dtype) const {
  if (weight) normalized = normalized * cast(*weight, normalized.dtype());
  if (bias) normalized = normalized + cast(*bias, normalized.dtype());
  const double left_out = operation == RowOperation::softmax ? 0 : -kInfinity;
  return cast(where ? axfold::where(*where, normalized, left_out) : normalized, dtype);
}

template <class Take>
void RowSteps::for_each_step(const RowOperands& operands, const View& out, std::byte* arrays,
                             const Take& take) const {
  const auto fold = [&](Stat statistic, const Expr& values) -> Expr {
    const View stored = View::from_bytes(arrays, settings_.accumulator, row_shape_, out.device());
    arrays = bit_cast<std::byte*>(bit_cast<std::size_t>(arrays) + array_bytes_);
    take(statistic, values, stored);
    return stored;
  };
  const auto replace = [&](const Expr& stored, const Expr& values) {
    take(std::nullopt, values, Term::of(stored).inputs[0]->array);
    return stored;
  };
  const Expr normalized = define(settings_, operands.elements(settings_.accumulator),
                                 static_cast<double>(length_), fold, replace);
  take(std::nullopt, operands.finished(settings_.operation, normalized, out.dtype()), out);
}

RowSteps::RowSteps(const Settings& settings, const RowOperands& operands, const View& out)
    : settings_(settings) {
  const Layout layout(out, settings.axes, true);
  row_shape_ = layout.result_shape();
  length_ = layout.length();
  array_bytes_ = round_up(
      static_cast<std::size_t>(layout.outputs()) * size_of(settings.accumulator), kAlignment);
  // Planning looks only at the addresses' alignment.
  const auto plan = [&](std::optional<Stat> statistic, const Expr& values, const View& result) {
    if (statistic) {
      ++arrays_;
      steps_.emplace_back(
          Plan(*statistic, values,
               {.axes = settings.axes, .keepdims = true, .threads = settings.threads}));
    } else {
      steps_.emplace_back(MapPlan(values, {.out = result, .threads = settings.threads}));
    }
    std::visit(
        [&](const auto& step) { step_bytes_ = std::max(step_bytes_, step.workspace_bytes()); },
        steps_.back());
  };
  std::byte* const nowhere = bit_cast<std::byte*>(kAlignment);
  for_each_step(
      operands,
      out.writable() ? out : View::from_bytes(nowhere, out.dtype(), out.shape(), out.device()),
      nowhere, plan);
}

void RowSteps::run(const RowOperands& operands, const View& out,
                   const MapRunOptions& options) const {
  std::size_t room = workspace_bytes();
  std::optional<Array> allocated;
  void* memory = options.workspace.data;
  if (memory == nullptr)
    memory =
        allocated.emplace(Dims{room}, DType::uint8, out.device(), options.stream).mutable_data();
  auto* const arrays = static_cast<std::byte*>(std::align(kAlignment, 0, memory, room));
  const Workspace rest =
      step_bytes_ == 0 ? Workspace{} : Workspace{arrays + arrays_ * array_bytes_, step_bytes_};

  auto step = steps_.begin();
  for_each_step(
      operands, out, arrays,
      [&](std::optional<Stat> statistic, const Expr& values, const View& result) {
        if (statistic) {
          std::get<Plan>(*step++).run(
              values, result,
              {.stream = options.stream, .workspace = rest, .executor = options.executor});
        } else {
          std::get<MapPlan>(*step++).run(values, result, {options.stream, rest, options.executor});
        }
      });
}

std::string RowSteps::describe() const {
  return text("in ", steps_.size(), " steps, which read the input ", arrays_ + 1, " times; ",
              workspace_bytes(), " bytes of workspace\n");
}

}  // namespace axfold::detail
