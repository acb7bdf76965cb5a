#include "encoded_call.hpp"

#include <nanobind/stl/string_view.h>

#include <charconv>
#include <complex>
#include <unordered_map>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "expr/term.hpp"
#include "operations.hpp"
#include "options.hpp"
#include "plan/typing.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// Removes the text up to the separator, and gives it.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

template <class T>
T parsed(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) fail(value, "'", text, "' is not a number");
  return number;
}

// A weak Expr, or a Scalar.
template <class Number>
std::optional<Number> number_of(std::string_view form, std::string_view text) {
  if (form == "bool") return text == "True";
  if (form == "int64") return parsed<std::int64_t>(text);
  if (form == "uint64") return parsed<std::uint64_t>(text);
  if (form == "float64") return parsed<double>(text);
  if (form != "complex128") return std::nullopt;
  const auto real = parsed<double>(take(text, ','));
  return std::complex(real, parsed<double>(text));
}

// XLA's threads have no GIL to guard a library's cache.
template <class AnyPlan, class... Arguments>
AnyPlan plan_for(const Arguments&... arguments) {
  thread_local detail::PlanCache plans{512};
  return plans.find_or_make<AnyPlan>(detail::PlanKey(arguments...).bytes(),
                                     [&] { return AnyPlan(arguments...); });
}

}  // namespace

EncodedCall::EncodedCall(std::string_view text, std::span<const View> arrays) : text_(text) {
  text = text_;
  std::string_view header = take(text, ';');
  if (const std::string_view format = take(header, ' '); format != "1" || arrays.empty())
    fail(value, "the call has format ", format, "; expected 1, and an array: upgrade axfold");
  device_ = arrays[0].device();
  for (std::size_t arrays_used = 0; !text.empty();) {
    std::string_view words = take(text, ';');
    std::string_view setting = take(words, ' ');
    const std::string_view form = take(setting, ':');
    Node& node = nodes_.emplace_back(Node{form, setting, {}});
    while (!words.empty()) node.operands.push_back(parsed<std::size_t>(take(words, ' ')));
    if (form != "array") continue;
    if (arrays_used == arrays.size()) fail(value, "the call has too few arrays");
    node.input = std::make_shared<detail::ExprInput>(arrays[arrays_used++]);
  }
  values_.resize(nodes_.size());
  evaluate(values_, {}, {});

  std::string_view names = take(header, ' ');
  name_ = names.substr(0, names.find(','));
  if (name_ != "compute" && name_ != "reduce" && name_ != "sums" && name_ != "steps" &&
      !row_operation_named(name_)) {
    while (!names.empty()) requests_.emplace_back(stat_named(take(names, ',')));
  }
  while (!header.empty()) {
    std::string_view setting = take(header, ' ');
    const std::string_view key = take(setting, '=');
    read_option(key, setting);
  }
  if (inputs_.empty()) fail(value, "the call has no input");
}

void EncodedCall::take_arrays(std::span<const View> arrays) {
  auto next = arrays.begin();
  for (const Node& node : nodes_) {
    if (node.input) node.input->array = *next++;
  }
}

void EncodedCall::evaluate(Values& values, const Exprs& left, const Exprs& right) const {
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    std::vector<const Expr*> operands;
    for (const std::size_t operand : node.operands) {
      if (const std::optional<Expr>& known = values.at(operand)) operands.push_back(&*known);
    }
    if (values[i] || operands.size() < node.operands.size()) continue;
    if (node.form != "left" && node.form != "right") {
      values[i] = value_of(node, operands);
    } else if (!left.empty()) {
      std::string_view setting = node.setting;  // its number, and its type
      values[i] = (node.form == "left" ? left : right).at(parsed<std::size_t>(take(setting, ',')));
    }
  }
}

Expr EncodedCall::value_of(const Node& node, std::span<const Expr* const> operands) const {
  if (node.input) return detail::input_term(node.input, node.input->array.dtype());
  if (const auto number = number_of<Expr>(node.form, node.setting)) return *number;
  if (operands.empty()) fail(value, "'", node.form, "' has no operands");
  const Expr& x = *operands[0];
  if (node.form == "astype") return cast(x, dtype_named(node.setting));
  if (node.form == "integer_power") return pow(x, parsed<std::int64_t>(node.setting));
  if (node.form == "index") return index(x, parsed<int>(node.setting));
  if (node.form == "stop_gradient") return x;
  if (node.form == "step") return detail::Term::share(detail::scalar_term(x.dtype(), 0, 0));
  if (node.form != "expand") return apply_named(node.form, operands);
  Dims shape;
  for (const std::size_t length : std::span(node.operands).subspan(1))
    shape.push_back(parsed<std::int64_t>(nodes_[length].setting));
  return detail::expanded(x, shape, device_);
}

void EncodedCall::read_option(std::string_view key, std::string_view setting) {
  if (key == "axes") {
    Dims axes;
    while (!setting.empty()) axes.push_back(parsed<std::int64_t>(take(setting, ',')));
    options_.axes = axes;
  } else if (key == "dtype") {
    rows_.dtype = dtype_named(setting);
    detail::share_dtype(*rows_.dtype, requests_);
  } else if (key == "keepdims" || key == "skipna") {
    (key == "skipna" ? options_.skipna : options_.keepdims) = true;
  } else if (key == "threads") {
    options_.threads = parsed<int>(setting);
  } else if (key != "release") {
    const std::string_view role = take(key, '.');
    read_operand(role, key, parsed<std::size_t>(setting));
  }
}

void EncodedCall::read_operand(std::string_view role, std::string_view suffix, std::size_t number) {
  const Node& node = nodes_.at(number);
  const auto array = [&] {
    if (!node.input) fail(type, role, " is an expression; expected an array");
    is_reusable_ = false;
    return node.input->array;
  };
  const auto operand = [&] {
    return node.input ? ViewOrExpr(array()) : ViewOrExpr(values_[number].value());
  };
  if (role == "input" || role == "summed") {
    (role == "input" ? inputs_ : summed_).push_back(values_[number].value());
  } else if (role == "join" || role == "written") {
    (role == "join" ? joined_ : written_).push_back(number);
  } else if (role == "where") {
    options_.where = operand();
  } else if (role == "weights") {
    options_.weights = operand();
    has_weak_weights_ = node.form == "float64";
    if (!has_weak_weights_) return;
    const auto weight = parsed<double>(node.setting);
    options_.weights = cast(weight, weak_weight_dtype(inputs_.at(0).dtype(), weight));
  } else if (role == "offsets") {
    options_.offsets = array();
  } else if (role == "weight" || role == "bias") {
    (role == "bias" ? rows_.bias : rows_.weight) = array();
  } else if (role == "reverse" || role == "include_initial") {
    Prefixes& prefixes = options_.prefixes.emplace(options_.prefixes.value_or(Prefixes{}));
    (role == "reverse" ? prefixes.reverse : prefixes.include_initial) = node.setting == "True";
  } else if (role == "width" || role == "min_count") {
    Windows& windows = options_.windows.emplace(options_.windows.value_or(Windows{}));
    (role == "width" ? windows.width : windows.min_count) = parsed<std::int64_t>(node.setting);
  } else if (role == "labels") {
    options_.groups = {array()};
  } else if (role == "groups" && options_.groups) {
    options_.groups->count = parsed<std::int64_t>(node.setting);
  } else if (role == "eps") {
    rows_.eps = parsed<double>(node.setting);
  } else if (role == "correction" || role == "ord") {
    (role == "ord" ? options_.ord : options_.correction) = parsed<double>(node.setting);
  } else if (role == "initial") {
    const auto given = number_of<Scalar>(node.form, node.setting);
    const Scalar initial = given ? *given : Scalar(array());
    if (name_ == "reduce") return initial_of_join_.push_back(initial);
    (suffix.empty() ? options_.initial : request_named(requests_, suffix).initial) = initial;
  } else {
    fail(value, "the call has the unknown option '", role, "'");
  }
}

void EncodedCall::choose_types(const Library& library) {
  requests_ = typed_requests(library, requests_, inputs_[0].dtype(), options_, has_weak_weights_);
  if (name_ == "compute") inputs_[0] = as_computed(library, inputs_[0]);
  if (!rows_.dtype) rows_.dtype = narrowed_by(library, inputs_[0].dtype());
}

void EncodedCall::take_types(std::span<const View> outs) {
  if (outs.size() < std::max(requests_.size(), inputs_.size()))
    fail(value, "the call has too few results");
  for (std::size_t i = 0; i < requests_.size(); ++i) requests_[i].dtype = outs[i].dtype();
  if (name_ == "compute" && inputs_[0].dtype() != outs[0].dtype())
    inputs_[0] = cast(inputs_[0], outs[0].dtype());
  rows_.dtype = outs[0].dtype();
}

EncodedCall::Planned EncodedCall::plan() const {
  const Expr& x = inputs_[0];
  if (name_ == "steps") return plan_steps();
  if (name_ == "sums") return plan_sums();
  if (name_ == "reduce") {
    return plan_join({inputs_, [&](const Exprs& left, const Exprs& right) {
                        Values values = values_;
                        evaluate(values, left, right);
                        Exprs results;
                        for (const std::size_t i : joined_) results.push_back(values[i].value());
                        return results;
                      }});
  }
  if (name_ == "compute") {
    const auto plan = plan_for<MapPlan>(x, MapOptions{.threads = options_.threads});
    return {x.shape(),
            {plan.result_dtype()},
            [=](std::span<const View> outs, Stream stream, Executor* executor) {
              plan.run(x, outs[0], {stream, {}, executor});
            }};
  }
  if (const auto operation = row_operation_named(name_)) {
    RowOptions options = rows_;
    options.axes = options_.axes;
    options.where = options_.where;
    options.threads = options_.threads;
    const auto plan = plan_for<RowPlan>(*operation, ViewOrExpr(x), options);
    return {x.shape(),
            {plan.result_dtype()},
            [=](std::span<const View> outs, Stream stream, Executor* executor) {
              RowRunOptions given = detail::run_options_of(options);
              given.stream = stream;
              given.executor = executor;
              plan.run(x, outs[0], given);
            }};
  }
  // A plan keeps its requests' own initial values, so it cannot serve another call.
  const Plan plan =
      std::ranges::any_of(requests_, [](const Request& each) { return !!each.initial; })
          ? Plan(requests_, x, options_)
          : plan_for<Plan>(requests_, x, options_);
  std::vector<DType> dtypes;
  while (dtypes.size() < requests_.size()) dtypes.push_back(plan.result_dtype(dtypes.size()));
  return {plan.result_shape(), dtypes,
          [=, this](std::span<const View> outs, Stream stream, Executor* executor) {
            RunOptions given = detail::run_options_of(options_);
            given.stream = stream;
            given.executor = executor;
            plan.run(x, outs, given);
          }};
}

EncodedCall::Planned EncodedCall::plan_steps() const {
  std::vector<detail::FusedSteps::Step> steps;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.form != "step") continue;
    const Expr& values = values_[node.operands[0]].value();
    steps.push_back({{}, values, values_[i].value(), std::ranges::count(written_, i) > 0});
    if (node.setting != "compute") steps.back().fold = stat_named(node.setting);
  }
  const auto fused = std::make_shared<const detail::FusedSteps>(steps, inputs_[0], summed_,
                                                                options_.axes, options_.threads);
  if (!fused->has_kernel()) return {};
  std::vector<DType> dtypes(1 + fused->later_shapes().size(), steps[0].number.dtype());
  dtypes[0] = inputs_[0].dtype();
  return {fused->result().shape(), dtypes,
          [=](std::span<const View> outs, Stream stream, Executor* executor) {
            fused->run(outs, {stream, {}, executor});
          },
          fused->later_shapes()};
}

// In one pass, as a join. That needs elements, so empty inputs go one by one.
EncodedCall::Planned EncodedCall::plan_sums() const {
  if (detail::elements_up_to(1, inputs_[0].shape()) != 0) {
    return plan_join({inputs_, [](Exprs left, const Exprs& right) {
                        for (std::size_t i = 0; i < left.size(); ++i) left[i] = left[i] + right[i];
                        return left;
                      }});
  }
  std::vector<Plan> plans;
  std::vector<DType> dtypes;
  for (const Expr& x : inputs_) {
    plans.push_back(plan_for<Plan>(std::vector<Request>{Stat::sum}, x, options_));
    dtypes.push_back(plans.back().result_dtype());
  }
  return {plans[0].result_shape(), dtypes,
          [=, this](std::span<const View> outs, Stream stream, Executor* executor) {
            for (std::size_t i = 0; i < plans.size(); ++i)
              plans[i].run(inputs_[i], outs[i], {.stream = stream, .executor = executor});
          }};
}

EncodedCall::Planned EncodedCall::plan_join(const Join& join) const {
  const ReduceOptions options{.axes = options_.axes,
                              .keepdims = options_.keepdims,
                              .initial = initial_of_join_,
                              .threads = options_.threads,
                              .offsets = options_.offsets,
                              .prefixes = options_.prefixes,
                              .windows = options_.windows,
                              .groups = options_.groups};
  const auto plan = plan_for<ReducePlan>(inputs_, join, options);
  std::vector<DType> dtypes;
  while (dtypes.size() < inputs_.size()) dtypes.push_back(plan.result_dtype(dtypes.size()));
  return {plan.result_shape(), dtypes,
          [=, this](std::span<const View> outs, Stream stream, Executor* executor) {
            ReduceRunOptions given = detail::run_options_of(options);
            given.stream = stream;
            given.executor = executor;
            plan.run(inputs_, join, outs, given);
          }};
}

std::string_view EncodedCall::operation_in(std::string_view text) {
  take(text, ' ');
  const std::string_view names = take(text, ' ');
  return names.find(',') == std::string_view::npos ? names : "stats";
}

namespace {

// Reading a derivative's text takes longer than its kernel does, so calls are kept. One that is in
// use is out of the cache, which the GIL guards.
class KeptCall {
 public:
  KeptCall(const Library& library, std::string_view text, std::span<const View> arrays)
      : key_(detail::PlanKey(text, arrays).bytes()) {
    if (auto kept = cache_of(library).extract(key_)) {
      entry_ = std::move(kept.mapped());
      entry_.call->take_arrays(arrays);
      return;
    }
    entry_.call = std::make_unique<EncodedCall>(text, arrays);
    entry_.call->choose_types(library);
    if (arrays[0].device() != Device::cpu()) offer_nvrtc_packages();
    const ReleasedGil unlocked;
    entry_.planned = entry_.call->plan();
  }

  [[nodiscard]] const EncodedCall::Planned& planned() const { return entry_.planned; }

  void give_back(const Library& library) && {
    constexpr std::size_t kMaxKept = 512;
    if (!entry_.call->is_reusable()) return;
    Cache& cache = cache_of(library);
    if (cache.size() == kMaxKept) cache.clear();
    cache.emplace(std::move(key_), std::move(entry_));
  }

 private:
  struct Entry {
    std::unique_ptr<EncodedCall> call;
    EncodedCall::Planned planned;
  };
  using Cache = std::unordered_map<std::string, Entry>;

  // Never destroyed, as libraries are not.
  static Cache& cache_of(const Library& library) {
    static auto* const caches = new std::unordered_map<const Library*, Cache>;
    return (*caches)[&library];
  }

  std::string key_;
  Entry entry_;
};

nb::list run_encoded(const Library& library, std::string_view text, const nb::list& arrays) try {
  std::vector<nb::object> owners;
  std::vector<View> views;
  for (const nb::handle array : arrays)
    views.push_back(library.borrow(array, "an operand", Access::read).kept_in(owners));
  KeptCall call(library, text, views);
  const EncodedCall::Planned& planned = call.planned();
  const Device device = views[0].device();
  std::vector<View> outs;
  nb::list results;
  for (const DType dtype : planned.dtypes) {
    const Dims& shape = outs.empty() || planned.later_shapes.empty()
                            ? planned.shape
                            : planned.later_shapes[outs.size() - 1];
    const Borrowed result = library.allocate(arrays[0], device, shape, dtype);
    outs.push_back(result.view);
    results.append(result.owner);
  }
  const Stream stream = library.current_stream(device);
  const OpenMp* openmp = device == Device::cpu() ? library.openmp() : nullptr;
  if (!outs.empty()) {
    const ReleasedGil unlocked;
    std::optional<OpenMpTeam> team;
    if (openmp != nullptr) team.emplace(*openmp);
    planned.run(outs, stream, team ? &*team : nullptr);
  }
  std::move(call).give_back(library);
  return results;
} catch (...) {
  rethrow_naming(EncodedCall::operation_in(text));
}

// Plans it on the CPU, for arrays of zeros that take no memory.
nb::list result_dtypes(const Library& library, std::string_view text, const nb::tuple& arrays) try {
  static constexpr std::complex<double> kZero;
  std::vector<View> views;
  for (const nb::handle array : arrays) {
    Dims shape;
    Dims strides;
    for (const nb::handle length : array[1]) {
      shape.push_back(nb::cast<std::int64_t>(length));
      strides.push_back(0);
    }
    views.push_back(View::from_bytes(&kZero, dtype_named(array[0]), shape, strides));
  }
  EncodedCall call(text, views);
  call.choose_types(library);
  nb::list names;
  for (const DType dtype : call.plan().dtypes) names.append(python_name(dtype));
  return names;
} catch (...) {
  rethrow_naming(EncodedCall::operation_in(text));
}

}  // namespace

void bind_encoded_calls(nb::class_<Library>& library) {
  library.def("run_encoded", run_encoded).def("result_dtypes", result_dtypes);
}

}  // namespace axfold::python
