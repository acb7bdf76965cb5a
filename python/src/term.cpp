#include "term.hpp"

#include <algorithm>
#include <complex>
#include <variant>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "errors.hpp"
#include "numpy_library.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

// The parts that are written in Python.
nb::object helper(const char* name) { return nb::module_::import_("axfold._expr").attr(name); }

// `known` is set under the GIL: a guarded initialiser could deadlock with it.
nb::handle helper_once(nb::handle& known, const char* name) {
  if (!known.is_valid()) known = helper(name).release();
  return known;
}

nb::handle expr_class() {
  static nb::handle known;
  return helper_once(known, "Expr");
}

nb::object route_of(nb::handle value) {
  static nb::handle known;
  return helper_once(known, "routes")[value.type()];
}

const Term& term_of(nb::handle expr) { return nb::cast<const Term&>(expr); }

// Calls fill(term) on the term of a new axfold.Expr, which is too large to move there.
template <class Fill>
nb::object new_expr(const Expr& expr, const Fill& fill) {
  nb::object made = nb::inst_alloc(expr_class());
  Term& term = *new (nb::inst_ptr<Term>(made)) Term(expr);
  nb::inst_mark_ready(made);
  fill(term);
  return made;
}

nb::object common_like(std::string_view operation, const nb::tuple& operands) {
  nb::handle like = nb::none();
  for (const nb::handle operand : operands) {
    const nb::handle other = term_of(operand).like;
    if (like.is_none()) like = other;
    if (!other.is_none() && !other.type().is(like.type()) && !route_of(other).is(route_of(like))) {
      helper("refuse_libraries")(nb::str(operation.data(), operation.size()), like, other);
    }
  }
  return nb::borrow(like);
}

// The Expr of make(), which reads the operands' arrays. Errors name the operation.
template <class Make>
nb::object derived(std::string_view operation, nb::handle form, const nb::tuple& operands,
                   const Make& make) {
  nb::object like = common_like(operation, operands);
  try {
    return new_expr(make(), [&](Term& term) {
      term.like = std::move(like);
      term.form = nb::borrow(form);
      term.operands = operands;
      for (const nb::handle operand : operands) {
        for (const auto& array : term_of(operand).arrays) {
          const auto same = [&](const auto& other) { return other->is_same_input(*array); };
          if (std::ranges::none_of(term.arrays, same)) term.arrays.push_back(array);
        }
      }
    });
  } catch (...) {
    rethrow_naming(operation);
  }
}

nb::object of_array(const Library& library, nb::handle array) try {
  const Borrowed borrowed = library.borrow(array, "an operand", Access::read);
  const View& view = borrowed.view;
  // Any other owner is for one call: a capsule would keep JAX from donating the array.
  const auto held = std::make_shared<const HeldArray>(
      view, library.owns(borrowed.owner) ? borrowed.owner.ptr() : array.ptr());
  return new_expr(detail::input_term(held, view.dtype()), [&](Term& term) {
    term.arrays.push_back(held);
    (view.rank() == 0 && is_numpy_array(array) ? term.rank_0 : term.like) = nb::borrow(array);
  });
} catch (...) {
  rethrow_naming("lazy");
}

Expr read_scalar(nb::handle scalar) try {
  PyObject* number = scalar.ptr();
  if (!is_python_number(scalar)) {
    return lazy(Scalar(borrow_numpy(scalar, "an operand", Access::read).view));
  }
  if (PyBool_Check(number)) return number == Py_True;
  if (PyFloat_Check(number)) return PyFloat_AsDouble(number);
  if (PyComplex_Check(number)) {
    return std::complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
  }
  if (std::int64_t integer = 0; nb::try_cast(scalar, integer)) return integer;
  if (std::uint64_t integer = 0; nb::try_cast(scalar, integer)) return integer;
  fail(value, "an integer has more than 64 bits; expected a smaller one, or a float");
} catch (...) {
  rethrow_naming("lazy");
}

nb::object of_scalar(nb::handle scalar) {
  return new_expr(read_scalar(scalar), [&](Term& term) { term.form = nb::borrow(scalar); });
}

nb::object to_expr(nb::handle given) {
  PyObject* const object = given.ptr();
  if (given.type().is(expr_class())) return nb::borrow(given);
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
      PyComplex_CheckExact(object)) {
    return of_scalar(given);
  }
  const nb::object route = route_of(given);
  if (nb::isinstance<Library>(route)) return of_array(nb::cast<const Library&>(route), given);
  return helper("convert")(given);
}

// NumPy's arrays of rank 0 are read now, if another operand takes no array of the CPU.
nb::tuple to_operands(const nb::tuple& values) {
  auto operands = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(values.size())));
  if (!operands.is_valid()) throw nb::python_error();
  bool has_rank_0 = false;
  bool takes_cpu_arrays = true;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const nb::handle operand = to_expr(values[i]).release();
    PyTuple_SET_ITEM(operands.ptr(), i, operand.ptr());
    const Term& term = term_of(operand);
    has_rank_0 |= term.rank_0.is_valid();
    takes_cpu_arrays &=
        term.expr.device() == Device::cpu() && detail::Term::of(term.expr).trace == 0;
  }
  if (!has_rank_0 || takes_cpu_arrays) return operands;
  nb::list read;
  for (const nb::handle operand : operands) read.append(helper("as_scalar_if_rank_0")(operand));
  return nb::tuple(read);
}

// Positions have the type of the library's own, unless that is too narrow for this axis.
Expr index_in(const Library& library, const Expr& like, int axis) {
  const Expr indices = index(like, axis);
  const DType dtype = library.result_dtype(Stat::argmax, DType::int64, like.dtype(), {});
  const bool fits = like.shape()[axis < 0 ? axis + like.rank() : axis] <= INT32_MAX;
  return dtype != DType::int64 && fits ? cast(indices, dtype) : indices;
}

using X = const Expr&;
using Unary = Expr (*)(X);
using Binary = Expr (*)(X, X);
using Ternary = Expr (*)(X, X, X);

// Under NumPy's names.
constexpr std::pair<std::string_view, std::variant<Unary, Binary, Ternary>> kOperations[] = {
    {"add", +[](X a, X b) { return a + b; }},
    {"subtract", +[](X a, X b) { return a - b; }},
    {"multiply", +[](X a, X b) { return a * b; }},
    {"divide", +[](X a, X b) { return a / b; }},
    {"floor_divide", floor_divide},
    {"remainder", +[](X a, X b) { return a % b; }},
    {"equal", +[](X a, X b) { return a == b; }},
    {"not_equal", +[](X a, X b) { return a != b; }},
    {"less", +[](X a, X b) { return a < b; }},
    {"less_equal", +[](X a, X b) { return a <= b; }},
    {"greater", +[](X a, X b) { return a > b; }},
    {"greater_equal", +[](X a, X b) { return a >= b; }},
    {"bitwise_and", +[](X a, X b) { return a & b; }},
    {"bitwise_or", +[](X a, X b) { return a | b; }},
    {"bitwise_xor", +[](X a, X b) { return a ^ b; }},
    {"left_shift", +[](X a, X b) { return a << b; }},
    {"right_shift", +[](X a, X b) { return a >> b; }},
    {"minimum", minimum},
    {"maximum", maximum},
    {"where", where},
    {"negative", +[](X x) { return -x; }},
    {"invert", +[](X x) { return ~x; }},
    {"abs", axfold::abs},
    {"sqrt", axfold::sqrt},
    {"exp", axfold::exp},
    {"log", axfold::log},
    {"isnan", axfold::isnan},
    {"isfinite", axfold::isfinite},
    {"real", axfold::real},
    {"imag", axfold::imag},
    {"conj", axfold::conj},
};

bool may_be_long(nb::handle given) {
  int overflow = 0;
  if (PyLong_CheckExact(given.ptr())) PyLong_AsLongLongAndOverflow(given.ptr(), &overflow);
  return overflow != 0;
}

nb::object apply_operation(nb::handle given, const nb::args& values) {
  const std::string_view name = parse_string(given, "the operation");
  const auto* const found =
      std::ranges::find_if(kOperations, [&](const auto& row) { return row.first == name; });
  if (found == std::end(kOperations) || values.size() != found->second.index() + 1) {
    throw nb::type_error("no such operation");
  }
  const nb::tuple operands =
      std::any_of(values.begin(), values.end(), may_be_long)
          ? to_operands(nb::tuple(helper("long_integers_as_floats")(given, values)))
          : to_operands(values);
  return derived(name, given, operands, [&] {
    const auto x = [&](std::size_t i) -> X { return term_of(operands[i]).expr; };
    if (const auto* unary = std::get_if<Unary>(&found->second)) return (*unary)(x(0));
    if (const auto* binary = std::get_if<Binary>(&found->second)) return (*binary)(x(0), x(1));
    return std::get<Ternary>(found->second)(x(0), x(1), x(2));
  });
}

// For an operation that takes one expression, and a setting that its form shows.
template <class Setting, class Make>
void bind_with_setting(nb::module_& module, const char* name, Make make) {
  module.def(name, [=](nb::handle x, Setting setting, nb::handle form) {
    return derived(name, form, nb::make_tuple(x), [&] { return make(term_of(x), setting); });
  });
}

}  // namespace

nb::object to_object(const Expr& expr) {
  return new_expr(expr, [](Term&) {});
}

nb::object library_of(nb::handle like) {
  nb::object route = route_of(like);
  return nb::isinstance<Library>(route) ? route : helper("library_of")(like);
}

void Term::hold_arrays(const Library& library, std::vector<nb::object>& owners) const {
  for (const auto& array : arrays) {
    if (!library.owns(array->owner)) continue;  // NumPy's of rank 0 go with any library
    Borrowed now = library.borrow(array->owner, "an operand", Access::read);
    if (!detail::has_same_elements(array->array, now.view)) {
      fail(value, "an operand of shape ", array->array.shape(), " has been resized or given other",
           " memory since the expression was made; make the expression again");
    }
    if (!now.owner.is(array->owner)) owners.push_back(std::move(now.owner));
  }
}

void bind_term(nb::module_& module) {
  nb::class_<Term>(module, "Term")
      .def_prop_ro("_shape", [](const Term& x) { return to_tuple(x.expr.shape()); })
      .def_prop_ro("_dtype",
                   [](const Term& x) {
                     static std::array<nb::handle, detail::kDTypeCount> names;
                     nb::handle& name = names[static_cast<std::size_t>(x.expr.dtype())];
                     if (!name.is_valid()) name = python_name(x.expr.dtype()).release();
                     return name;
                   })
      .def_ro("_like", &Term::like)
      .def_prop_ro("_rank_0",
                   [](const Term& x) { return x.rank_0.is_valid() ? x.rank_0 : nb::none(); })
      .def_rw("_form", &Term::form)
      .def_rw("_operands", &Term::operands);
  module.def("of_array", of_array);
  module.def("of_scalar", of_scalar);
  module.def("to_expr", to_expr, nb::arg().none());
  module.def("to_operands", to_operands);
  module.def("common_like", [](const char* operation, const nb::tuple& operands) {
    return common_like(operation, operands);
  });
  module.def("apply", apply_operation);
  bind_with_setting<std::int64_t>(
      module, "power", [](const Term& x, std::int64_t exponent) { return pow(x.expr, exponent); });
  bind_with_setting<nb::handle>(module, "astype", [](const Term& x, nb::handle name) {
    return cast(x.expr, dtype_named(name));
  });
  bind_with_setting<int>(module, "index", [](const Term& x, int axis) {
    return index_in(nb::cast<const Library&>(library_of(x.like)), x.expr, axis);
  });
}

}  // namespace axfold::python
