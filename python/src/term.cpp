#include "term.hpp"

#include <algorithm>
#include <complex>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "errors.hpp"
#include "numpy_library.hpp"
#include "operations.hpp"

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

// Calls fill(term) on the term of a new axfold.Expr, which is too large to move there.
template <class Fill>
nb::object new_expr(const Expr& expr, const Fill& fill) {
  nb::object made = nb::inst_alloc(expr_class());
  Term& term = *new (nb::inst_ptr<Term>(made)) Term(expr);
  nb::inst_mark_ready(made);
  fill(term);
  return made;
}

// As in _routes.py.
nb::object route_of(nb::handle value) {
  static nb::handle known;
  const nb::handle routes = helper_once(known, "routes");
  PyObject* const found = PyDict_GetItem(routes.ptr(), value.type().ptr());
  return found != nullptr ? nb::borrow(found) : nb::object(routes[value.type()]);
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
  if (is_expr(given)) return nb::borrow(given);
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
      PyComplex_CheckExact(object)) {
    return of_scalar(given);
  }
  if (const Library* library = library_of_class(given)) return of_array(*library, given);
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

bool may_be_long(nb::handle given) {
  int overflow = 0;
  if (PyLong_CheckExact(given.ptr())) PyLong_AsLongLongAndOverflow(given.ptr(), &overflow);
  return overflow != 0;
}

// Of an operation that takes one expression and a setting.
nb::object apply_with_setting(nb::handle form, nb::handle value) {
  const std::string_view name = parse_string(PyTuple_GET_ITEM(form.ptr(), 0), "the operation");
  const nb::object setting = form[1];
  const nb::object operand = to_expr(value);
  const Term& x = term_of(operand);
  return derived(name == "integer_power" ? "power" : name, form, nb::make_tuple(operand), [&] {
    if (name == "astype") return cast(x.expr, dtype_named(setting));
    if (name == "index") return index(x.expr, nb::cast<int>(setting));
    return pow(x.expr, nb::cast<std::int64_t>(setting));
  });
}

nb::object apply_operation(nb::handle form, const nb::args& values) {
  if (PyTuple_Check(form.ptr()) && nb::len(form) == 2) return apply_with_setting(form, values[0]);
  const std::string_view name = parse_string(form, "the operation");
  const nb::tuple operands =
      std::any_of(values.begin(), values.end(), may_be_long)
          ? to_operands(nb::tuple(helper("long_integers_as_floats")(form, values)))
          : to_operands(values);
  detail::SmallVector<const Expr*, 3> exprs;
  for (const nb::handle operand : operands) exprs.push_back(&term_of(operand).expr);
  return derived(name, form, operands,
                 [&] { return apply_named(name, {exprs.begin(), exprs.size()}); });
}

}  // namespace

bool is_expr(nb::handle value) { return value.type().is(expr_class()); }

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

nb::object to_object(const Expr& expr) {
  return new_expr(expr, [](Term&) {});
}

Library* library_of_class(nb::handle value) {
  Library* library = nullptr;
  return nb::try_cast(route_of(value), library, false) ? library : nullptr;
}

Library& library_of(nb::handle like) {
  Library* const library = library_of_class(like);
  return library != nullptr ? *library : nb::cast<Library&>(helper("library_of")(like));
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
}

}  // namespace axfold::python
