#include "options.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <tuple>

#include "arguments.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "numpy_library.hpp"
#include "plan/checks.hpp"
#include "plan/typing.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

constexpr std::array<std::string_view, 9> kNanForms{"nansum",  "nanprod",   "nanmin",
                                                    "nanmax",  "nanargmin", "nanargmax",
                                                    "nanmean", "nanvar",    "nanstd"};

}  // namespace

DType weak_weight_dtype(DType input, double weight) {
  const bool wide =
      detail::is_integral(input) || detail::real_part_of(input) == DType::float64 ||
      (weight != 0 && std::isfinite(weight) && !std::isnormal(static_cast<float>(weight)));
  return wide ? DType::float64 : DType::float32;
}

std::optional<RowOperation> row_operation_named(std::string_view name) {
  using enum RowOperation;
  for (const RowOperation operation : {softmax, log_softmax, layer_norm, rms_norm}) {
    if (name_of(operation) == name) return operation;
  }
  return std::nullopt;
}

Request& request_named(std::span<Request> requests, std::string_view name) {
  const auto request = std::ranges::find(requests, stat_named(name), &Request::stat);
  if (request == requests.end())
    fail(value, "initial has a value for ", name, "; expected only requested statistics");
  return *request;
}

std::vector<Request> typed_requests(const Library& library, std::vector<Request> requests,
                                    DType input, Options options, bool has_weak_weights) {
  if (has_weak_weights && !detail::is_integral(input)) options.weights.reset();
  const bool has_say = options.weights && !has_weak_weights;
  const auto weights = has_say ? std::optional(options.weights->dtype()) : std::nullopt;
  for (Request& request : requests) {
    if (request.dtype) continue;
    const DType natural = detail::choose_fold(request, input, 1, options).result;
    request.dtype = library.result_dtype(request.stat, natural, input, weights);
  }
  return requests;
}

// The library's own array is first checked as an operand, so that no derivative is dropped.
double read_real(const Library& library, nb::handle given, const char* role) {
  if (!is_python_number(given) && library.owns(given)) {
    std::ignore = library.borrow(given, role, Access::read);
  }
  return parse_real(given, role);
}

std::optional<DType> narrowed_by(const Library& library, DType dtype) {
  if (detail::real_part_of(dtype) != DType::float64) return std::nullopt;
  const DType wanted = library.result_dtype(Stat::mean, dtype, dtype, std::nullopt);
  return wanted == dtype ? std::nullopt : std::optional(wanted);
}

Expr as_computed(const Library& library, const Expr& values) {
  const std::optional<DType> narrow = narrowed_by(library, values.dtype());
  return narrow ? cast(values, *narrow) : values;
}

// Scalars and lists follow the input to its device. An array stays where it is, and the plan
// refuses one on another device.
View OptionReader::array(nb::handle given, const char* role, std::optional<DType> weak) const {
  if (library.owns(given)) return library.borrow(given, role, Access::read).kept_in(owners);
  Borrowed host = borrow_host_data(given, role, weak);
  const bool follows =
      host.view.rank() == 0 || PyList_Check(given.ptr()) || PyTuple_Check(given.ptr());
  if (device == Device::cpu() || !follows) return host.kept_in(owners);
  return library.upload(like, device, std::move(host)).kept_in(owners);
}

ViewOrExpr OptionReader::array_or_expr(nb::handle given, const char* role,
                                       std::optional<DType> weak) const {
  if (!is_expr(given)) return array(given, role, weak);
  const Term& term = term_of(given);
  const Library& own = library_of(term.like);
  if (&own != &library && term.expr.device() != Device::cpu()) {
    fail(type, role, " is an expression of a ", class_name(term.like),
         "; expected arrays of the input's library");
  }
  term.hold_arrays(own, owners);
  return term.expr;
}

void ReadOptions::read_settings(const Library& library, const Arguments& arguments) {
  if (!arguments.axis.is_none()) options.axes = parse_axes(arguments.axis);
  options.keepdims = parse_flag(arguments.keepdims);
  options.skipna = parse_flag(arguments.skipna);
  options.threads = parse_threads(arguments.threads);
  if (!arguments.ord.is_none()) options.ord = read_real(library, arguments.ord, "ord");
  if (!arguments.correction.is_none() && !arguments.ddof.is_none()) {
    fail(value, "correction and ddof are both given; expected one of them");
  }
  if (!arguments.ddof.is_none()) options.correction = read_real(library, arguments.ddof, "ddof");
  if (!arguments.correction.is_none()) {
    options.correction = read_real(library, arguments.correction, "correction");
  }
  read_requests(arguments.stats);
  if (!arguments.dtype.is_none())
    detail::share_dtype(library.parse_dtype(arguments.dtype), requests);
  read_initial(library, arguments.initial);
}

void ReadOptions::read_operands(const Library& library, nb::handle where, nb::handle weights,
                                DType input, Device device, nb::handle like) {
  const OptionReader reader{library, device, like, owners};
  if (!where.is_none() && !where.is(Py_True))
    options.where = reader.array_or_expr(where, "where", DType::boolean);
  if (!weights.is_none()) {
    has_weak_weights = is_python_number(weights) && !PyComplex_Check(weights.ptr());
    std::optional<DType> weak;
    if (has_weak_weights) weak = weak_weight_dtype(input, parse_real(weights, "weights"));
    options.weights = reader.array_or_expr(weights, "weights", weak);
  }
}

void ReadOptions::read_requests(nb::handle stats) {
  if (!PyTuple_Check(stats.ptr())) {
    std::string_view name = parse_string(stats, "the statistic");
    if (std::ranges::find(kNanForms, name) != kNanForms.end()) {
      name.remove_prefix(3);
      options.skipna = true;
    }
    requests.emplace_back(stat_named(name));
    return;
  }
  detail::check_request_count(nb::len(stats));
  requests.reserve(nb::len(stats));
  for (const nb::handle name : stats) {
    requests.emplace_back(stat_named(parse_string(name, "a statistic")));
  }
}

void ReadOptions::read_initial(const Library& library, nb::handle given) {
  if (given.is_none()) return;
  if (!PyDict_Check(given.ptr())) {
    options.initial = borrow_initial(library, given, owners);
    return;
  }
  for (const auto [name, initial] : nb::borrow<nb::dict>(given)) {
    Request& request = request_named(requests, parse_string(name, "a key of initial"));
    request.initial = borrow_initial(library, initial, owners);
  }
}

}  // namespace axfold::python
