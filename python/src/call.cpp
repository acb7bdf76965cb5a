#include "call.hpp"

#include <array>
#include <optional>
#include <vector>

#include "api/product_terms.hpp"
#include "arguments.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "options.hpp"
#include "plan/typing.hpp"
#include "segments.hpp"
#include "term.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// The input is a View or an Expr. `like` is one of its arrays, beside which results are made.
template <class Input>
class Call : ReadOptions {
 public:
  Call(Library& library, const Arguments& arguments, const Input& input, nb::handle like)
      : library_(library), arguments_(arguments), input_(input), like_(like) {
    read_settings(library, arguments);
    read_operands(library, arguments.where, arguments.weights, input.dtype(), device(), like);
    if (!arguments.slices.is_none())
      read_slices(library, arguments.slices, like, device(), owners, options);
    if (arguments.offsets.is_none()) return;
    Borrowed offsets =
        borrow_offsets(library, arguments.offsets, like, device(), input.shape(), options.axes);
    options.offsets = offsets.view;
    offsets_owner_ = std::move(offsets.owner);
  }

  void set_dtype(DType dtype) { detail::share_dtype(dtype, requests); }

  [[nodiscard]] Plan plan() const {
    // A plan keeps its requests' own initial values, so it cannot serve another call.
    if (PyDict_Check(arguments_.initial.ptr())) return make_plan();
    const detail::PlanKey key(requests, input_, options, has_weak_weights);
    return library_.plans.find_or_make<Plan>(key.bytes(), [&] { return make_plan(); });
  }

  // A product's plan depends on the layout of its `out`.
  [[nodiscard]] Plan plan_as_run() {
    if (arguments_.out.is_none() || PyTuple_Check(arguments_.stats.ptr())) return plan();
    options.out = borrow_writable(library_, arguments_.out, "out").kept_in(owners);
    return plan();
  }

  // One result for a name, and a list of them for a tuple of names.
  nb::object reduce() {
    return PyTuple_Check(arguments_.stats.ptr()) ? reduce_several() : reduce_one();
  }

 private:
  nb::object reduce_one() {
    if (arguments_.out.is_none()) {
      const Plan found = plan();
      Borrowed result = allocate(found, 0);
      run(found, {&result.view, 1});
      return library_.deliver(std::move(result.owner));
    }
    const Borrowed out = borrow_writable(library_, arguments_.out, "out");
    options.out = out.view;
    writing_to(library_, std::array{arguments_.out}, [&] { run(plan(), {&out.view, 1}); });
    return nb::borrow(arguments_.out);
  }

  nb::object reduce_several() {
    const bool allocating = arguments_.out.is_none();
    const nb::tuple outs = allocating ? nb::tuple() : several_outs();
    const Plan found = plan();
    std::vector<View> views;
    std::vector<nb::object> arrays;
    views.reserve(requests.size());
    arrays.reserve(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      Borrowed result = allocating ? allocate(found, i) : borrow_writable(library_, outs[i], "out");
      views.push_back(result.kept_in(arrays));
    }
    writing_to(library_, outs, [&] { run(found, views); });
    if (!allocating) return nb::list(outs);
    nb::list results;
    for (nb::object& array : arrays) results.append(library_.deliver(std::move(array)));
    return results;
  }

  [[nodiscard]] Device device() const { return input_.device(); }

  [[nodiscard]] nb::tuple several_outs() const {
    const nb::handle out = arguments_.out;
    if (!PyTuple_Check(out.ptr()) && !PyList_Check(out.ptr())) {
      fail(type, "out is a ", class_name(out),
           "; expected a tuple of one array for each statistic");
    }
    if (nb::len(out) != requests.size()) {
      fail(value, "out has ", nb::len(out), " arrays; expected ", requests.size());
    }
    return nb::tuple(out);
  }

  [[nodiscard]] Plan make_plan() const {
    const auto typed =
        typed_requests(library_, requests, input_.dtype(), options, has_weak_weights);
    return make_plan_on<Plan>(device(), typed, input_, options);
  }

  [[nodiscard]] Borrowed allocate(const Plan& plan, std::size_t request) const {
    return library_.allocate(like_, device(), plan.result_shape(), plan.result_dtype(request));
  }

  void run(const Plan& plan, std::span<const View> outs) const {
    RunOptions given = detail::run_options_of(options);
    const std::int64_t work = detail::elements_up_to(kElementsWorthTheGil, input_.shape());
    run_plan(library_, plan, like_, device(), arguments_.workspace, work + outs[0].size(), given,
             [&] { plan.run(input_, outs, given); });
  }

  Library& library_;
  const Arguments& arguments_;
  const Input& input_;
  nb::handle like_;
  nb::object offsets_owner_;
};

std::string_view operation_name(nb::handle stats) {
  return PyUnicode_Check(stats.ptr()) ? parse_string(stats, "the statistic") : "stats";
}

template <auto kUse>
auto with_array(Library& library, const Arguments& arguments) try {
  const Borrowed input = library.borrow(arguments.x, "the input", Access::read);
  if (is_expr(arguments.where) || is_expr(arguments.weights)) {  // which may read the input too
    const nb::object shared = of_array(library, arguments.x);
    return kUse(Call(library, arguments, term_of(shared).expr, arguments.x));
  }
  return kUse(Call(library, arguments, input.view, arguments.x));
} catch (...) {
  rethrow_naming(operation_name(arguments.stats));
}

// The way in for an axfold.Expr. Passing the options on in Python would take as long as a call.
struct ExprRoute {};

template <auto kUse>
auto with_expr(const ExprRoute& /*route*/, const Arguments& arguments) try {
  const Term& term = term_of(arguments.x);
  Library& library = library_of(term.like);
  std::vector<nb::object> owners;
  term.hold_arrays(library, owners);
  return kUse(Call(library, arguments, term.expr, term.like));
} catch (...) {
  rethrow_naming(operation_name(arguments.stats));
}

constexpr auto kReduce = [](auto&& call) { return call.reduce(); };
constexpr auto kPlan = [](auto&& call) { return call.plan_as_run(); };

// The usual product, of two of the library's arrays of one type of floats, in half the time that
// _products.py takes to make its terms. None for any other, and for shapes that do not fit.
nb::object matmul(Library& library, nb::handle a, nb::handle b, nb::handle out, nb::handle initial,
                  nb::handle threads, nb::handle workspace) try {
  const Borrowed left = library.borrow(a, "an operand", Access::read);
  const Borrowed right = library.borrow(b, "an operand", Access::read);
  const DType dtype = left.view.dtype();
  if (dtype != right.view.dtype() || detail::category_of(dtype) != detail::Category::floating ||
      detail::is_float8(dtype)) {
    return nb::none();
  }
  std::optional<detail::Terms> terms;
  try {
    terms = detail::matmul_terms(left.view, right.view, {});
  } catch (const Error&) {
    return nb::none();
  }
  const nb::str sum("sum");
  const nb::int_ axis(terms->options.axes.list()[0]);
  const nb::handle none = nb::none();
  const Arguments arguments{sum,  a,    axis, none, none,    out,       none, none, initial,
                            none, none, none, none, threads, workspace, none, none};
  Call call(library, arguments, terms->products, a);
  call.set_dtype(dtype);
  return call.reduce();
} catch (...) {
  rethrow_naming("matmul");
}

bool needs_gradient(const Library& library, nb::handle x) { return library.needs_gradient(x); }
bool needs_gradient(const ExprRoute& /*route*/, nb::handle /*x*/) { return false; }

// Python takes over what a library refuses: a watched array, through an operator, and NumPy's
// times. An operator writes to no argument, so a call with `out` or `workspace` stays refused.
template <auto kFunction, class Route>
nb::object or_in_python(Route& route, const Arguments& given) {
  using nb::literals::operator""_a;
  const bool may_be_watched = given.out.is_none() && given.workspace.is_none();
  nb::object reduce;
  try {
    if (!may_be_watched || !needs_gradient(route, given.x)) return kFunction(route, given);
  } catch (const nb::python_error& error) {
    const auto times = nb::module_::import_("axfold._times");
    if (error.matches(PyExc_TypeError) && times.attr("holds_times")(given.x).is(Py_True)) {
      reduce = nb::module_::import_("functools")
                   .attr("partial")(times.attr("reduce_times"), nb::find(route),
                                    "out"_a = given.out, "workspace"_a = given.workspace);
    } else if (!may_be_watched || !error.matches(watched_error())) {
      throw;
    }
  }
  if (!reduce.is_valid()) reduce = nb::module_::import_("axfold._operators.entry").attr("reduce");
  return reduce(given.stats, given.x, "axis"_a = given.axis, "keepdims"_a = given.keepdims,
                "dtype"_a = given.dtype, "where"_a = given.where, "weights"_a = given.weights,
                "initial"_a = given.initial, "skipna"_a = given.skipna,
                "correction"_a = given.correction, "ddof"_a = given.ddof, "ord"_a = given.ord,
                "threads"_a = given.threads, "offsets"_a = given.offsets,
                "slices"_a = given.slices);
}

// Binds a function of a route and Arguments, as a method that takes the options by keyword.
template <auto kFunction, class Route>
void bind_call(nb::class_<Route>& route, const char* name) {
  using nb::handle;
  const auto option = [](const char* keyword) { return nb::arg(keyword).none() = nb::none(); };
  route.def(
      name,
      [](Route& self, handle stats, handle x, handle axis, handle keepdims, handle dtype,
         handle out, handle where, handle weights, handle initial, handle skipna, handle correction,
         handle ddof, handle ord, handle threads, handle workspace, handle offsets, handle slices) {
        return kFunction(self,
                         {stats, x, axis, keepdims, dtype, out, where, weights, initial, skipna,
                          correction, ddof, ord, threads, workspace, offsets, slices});
      },
      nb::arg("stats").none(), nb::arg("x").none(), option("axis"), option("keepdims"),
      option("dtype"), option("out"), option("where"), option("weights"), option("initial"),
      option("skipna"), option("correction"), option("ddof"), option("ord"), option("threads"),
      option("workspace"), option("offsets"), option("slices"));
}

}  // namespace

void bind_calls(nb::module_& module, nb::class_<Library>& library) {
  bind_call<or_in_python<with_array<kReduce>, Library>>(library, "reduce");
  bind_call<with_array<kPlan>>(library, "plan");
  const auto any = nb::arg().none();
  library.def("matmul", matmul, any, any, any, any, any, any);
  nb::class_<ExprRoute> route(module, "ExprRoute");
  route.def(nb::init<>());
  bind_call<or_in_python<with_expr<kReduce>, ExprRoute>>(route, "reduce");
  bind_call<with_expr<kPlan>>(route, "plan");
}

}  // namespace axfold::python
