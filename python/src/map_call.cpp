// The calls that give a result for each element: Expr.compute and the row operations.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arguments.hpp"
#include "call.hpp"
#include "call_parts.hpp"
#include "options.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

// What both kinds do once their own options are read.
class MapCall {
 public:
  MapCall(nb::handle x, bool shares_input)
      : term_(is_expr(x) ? &term_of(x) : nullptr),
        like_(term_ != nullptr ? nb::handle(term_->like) : x),
        library(library_of(like_)),
        input(read_input(shares_input)) {}

  [[nodiscard]] OptionReader reader() { return {library, input.device(), like_, owners_}; }

  // `options` and `arguments` make the plan. run(plan, out, options) is given the stream and the
  // workspace. Without kRuns, the plan is the result.
  template <class AnyPlan, bool kRuns, class AnyOptions, class Run, class... Arguments>
  nb::object finish(nb::handle out, nb::handle threads, nb::handle workspace, AnyOptions& options,
                    const Run& run, const Arguments&... arguments) {
    options.threads = parse_threads(threads);
    if (!out.is_none()) options.out = borrow_writable(library, out, "out").kept_in(owners_);
    const Device device = input.device();
    const auto plan = library.plans.find_or_make<AnyPlan>(
        detail::PlanKey(arguments..., options).bytes(),
        [&] { return make_plan_on<AnyPlan>(device, arguments..., options); });
    if (!kRuns) return nb::cast(plan);

    const auto write = [&](const View& result) {
      run_plan(library, plan, like_, device, workspace, result.size(), options,
               [&] { run(plan, result); });
    };
    if (options.out) {
      writing_to(library, std::array{out}, [&] { write(*options.out); });
      return nb::borrow(out);
    }
    Borrowed result = library.allocate(like_, device, input.shape(), plan.result_dtype());
    write(result.view);
    return library.deliver(std::move(result.owner));
  }

 private:
  ViewOrExpr read_input(bool is_shared) {
    if (term_ != nullptr) {
      term_->hold_arrays(library, owners_);
      return term_->expr;
    }
    Borrowed array = library.borrow(like_, "the input", Access::read);
    const View& view = array.kept_in(owners_);
    if (!is_shared) return view;
    return term_of(owners_.emplace_back(of_array(library, like_))).expr;
  }

  const Term* term_;
  nb::handle like_;
  std::vector<nb::object> owners_;

 public:
  Library& library;
  const ViewOrExpr input;
};

template <bool kRuns>
nb::object compute(nb::handle x, nb::handle out, nb::handle threads, nb::handle workspace) try {
  MapCall call(x, false);
  const Expr values = as_computed(call.library, call.input.expr());
  MapOptions options;
  const auto run = [&](const MapPlan& plan, const View& result) {
    plan.run(values, result, {options.stream, options.workspace, options.executor});
  };
  return call.finish<MapPlan, kRuns>(out, threads, workspace, options, run, values);
} catch (...) {
  rethrow_naming("compute");
}

// `x` is an Expr, or an array of its library's own class.
template <bool kRuns>
nb::object normalize(std::string_view name, nb::handle x, nb::handle axis, nb::handle dtype,
                     nb::handle out, nb::handle where, nb::handle weight, nb::handle bias,
                     nb::handle eps, nb::handle threads, nb::handle workspace) try {
  const RowOperation operation = row_operation_named(name).value();
  MapCall call(x, is_expr(where));
  const OptionReader reader = call.reader();
  RowOptions options;
  options.axes = parse_axes(axis);
  const DType input = call.input.dtype();
  options.dtype =
      dtype.is_none() ? narrowed_by(call.library, input) : call.library.parse_dtype(dtype);
  const DType real =
      input == DType::float64 || options.dtype == DType::float64 ? DType::float64 : DType::float32;
  if (!where.is_none() && !where.is(Py_True))
    options.where = reader.array_or_expr(where, "where", DType::boolean);
  if (!weight.is_none()) options.weight = reader.array(weight, "weight", real);
  if (!bias.is_none()) options.bias = reader.array(bias, "bias", real);
  if (!eps.is_none()) options.eps = read_real(call.library, eps, "eps");
  const auto run = [&](const RowPlan& plan, const View& result) {
    plan.run(call.input, result, detail::run_options_of(options));
  };
  return call.finish<RowPlan, kRuns>(out, threads, workspace, options, run, operation, call.input);
} catch (...) {
  rethrow_naming(name);
}

// For any `x`. Sorting out the usual one in Python would take a tenth of a small call.
template <class... Options>
nb::object normalize_any(std::string_view name, nb::handle x, Options... options) {
  const Library* const library = library_of_class(x);
  const auto in_python = [&](const char* module, const char* function) {
    return nb::module_::import_(module).attr(function)(name, x, options...);
  };
  if (library == nullptr) return in_python("axfold._rows", "normalize_converted");
  try {
    if (!library->needs_gradient(x)) return normalize<true>(name, x, options...);
  } catch (const nb::python_error& error) {
    if (!error.matches(watched_error())) throw;
  }
  return in_python("axfold._operators.entry", "normalize");
}

template <class AnyPlan>
void bind_plan(nb::module_& module, const char* name) {
  nb::class_<AnyPlan>(module, name)
      .def("explain", &AnyPlan::explain)
      .def("workspace_bytes", &AnyPlan::workspace_bytes);
}

}  // namespace

void bind_map_calls(nb::module_& module) {
  bind_plan<MapPlan>(module, "MapPlan");
  bind_plan<RowPlan>(module, "RowPlan");
  const auto any = nb::arg().none();
  module.def("compute", compute<true>, any, any, any, any);
  module.def("plan_compute", compute<false>, any, any, any, any);
  module.def("normalize", normalize<true>, any, any, any, any, any, any, any, any, any, any, any);
  using nb::handle;
  module.def("normalize_any",
             normalize_any<handle, handle, handle, handle, handle, handle, handle, handle, handle>,
             any, any, any, any, any, any, any, any, any, any, any);
  module.def("plan_normalize", normalize<false>, any, any, any, any, any, any, any, any, any, any,
             any);
}

}  // namespace axfold::python
