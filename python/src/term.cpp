#include "term.hpp"

#include <algorithm>
#include <complex>

#include "arguments.hpp"
#include "base/fail.hpp"
#include "call_parts.hpp"
#include "errors.hpp"
#include "expr/term.hpp"
#include "numpy_library.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

bool same_elements(const View& a, const View& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.device() == b.device() &&
         a.shape() == b.shape() && a.byte_strides() == b.byte_strides();
}

// The term of make(), which reads the operands' arrays. Errors name the operation.
template <class Make>
Term derived(const char* operation, std::initializer_list<const Term*> operands,
             const Make& make) try {
  Term term{make()};
  for (const Term* operand : operands) {
    for (const auto& array : operand->arrays) {
      if (std::ranges::find(term.arrays, array) == term.arrays.end()) term.arrays.push_back(array);
    }
  }
  return term;
} catch (...) {
  rethrow_naming(operation);
}

Term of_array(const Library& library, nb::handle array) try {
  Borrowed borrowed = library.borrow(array, "an operand", Access::read);
  // Any other owner is for one call: a capsule would keep JAX from donating the array.
  if (!library.owns(borrowed.owner)) borrowed.owner = nb::borrow(array);
  return {Expr(borrowed.view), {std::make_shared<const Borrowed>(std::move(borrowed))}};
} catch (...) {
  rethrow_naming("lazy");
}

Term of_scalar(nb::handle scalar) try {
  PyObject* number = scalar.ptr();
  if (!is_python_number(scalar)) {
    return {lazy(Scalar(borrow_numpy(scalar, "an operand", Access::read).view))};
  }
  if (PyBool_Check(number)) return {Expr(number == Py_True)};
  if (PyFloat_Check(number)) return {Expr(PyFloat_AsDouble(number))};
  if (PyComplex_Check(number)) {
    return {Expr(std::complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number)))};
  }
  if (std::int64_t integer = 0; nb::try_cast(scalar, integer)) return {Expr(integer)};
  if (std::uint64_t integer = 0; nb::try_cast(scalar, integer)) return {Expr(integer)};
  fail(value, "an integer has more than 64 bits; expected a smaller one, or a float");
} catch (...) {
  rethrow_naming("lazy");
}

// Positions have the type of the library's own, unless that is too narrow for this axis.
Expr index_in(const Library& library, const Expr& like, int axis) {
  const Expr indices = index(like, axis);
  const DType dtype = library.result_dtype(Stat::argmax, DType::int64, like.dtype(), {});
  const bool fits = like.shape()[axis < 0 ? axis + like.rank() : axis] <= INT32_MAX;
  return dtype != DType::int64 && fits ? cast(indices, dtype) : indices;
}

using Binding = nb::class_<Term>;

void bind(Binding& term, const char* name, Expr (*function)(const Expr&)) {
  term.def(name,
           [=](const Term& x) { return derived(name, {&x}, [&] { return function(x.expr); }); });
}

void bind(Binding& term, const char* name, Expr (*function)(const Expr&, const Expr&)) {
  term.def(name, [=](const Term& a, const Term& b) {
    return derived(name, {&a, &b}, [&] { return function(a.expr, b.expr); });
  });
}

// Under NumPy's names.
void bind_operations(Binding& term) {
  using X = const Expr&;
  bind(term, "negative", [](X x) { return -x; });
  bind(term, "invert", [](X x) { return ~x; });
  bind(term, "abs", axfold::abs);
  bind(term, "sqrt", axfold::sqrt);
  bind(term, "exp", axfold::exp);
  bind(term, "log", axfold::log);
  bind(term, "isnan", axfold::isnan);
  bind(term, "isfinite", axfold::isfinite);
  bind(term, "real", axfold::real);
  bind(term, "imag", axfold::imag);
  bind(term, "conj", axfold::conj);

  bind(term, "add", [](X a, X b) { return a + b; });
  bind(term, "subtract", [](X a, X b) { return a - b; });
  bind(term, "multiply", [](X a, X b) { return a * b; });
  bind(term, "divide", [](X a, X b) { return a / b; });
  bind(term, "floor_divide", floor_divide);
  bind(term, "remainder", [](X a, X b) { return a % b; });
  bind(term, "equal", [](X a, X b) { return a == b; });
  bind(term, "not_equal", [](X a, X b) { return a != b; });
  bind(term, "less", [](X a, X b) { return a < b; });
  bind(term, "less_equal", [](X a, X b) { return a <= b; });
  bind(term, "greater", [](X a, X b) { return a > b; });
  bind(term, "greater_equal", [](X a, X b) { return a >= b; });
  bind(term, "bitwise_and", [](X a, X b) { return a & b; });
  bind(term, "bitwise_or", [](X a, X b) { return a | b; });
  bind(term, "bitwise_xor", [](X a, X b) { return a ^ b; });
  bind(term, "left_shift", [](X a, X b) { return a << b; });
  bind(term, "right_shift", [](X a, X b) { return a >> b; });
  bind(term, "minimum", minimum);
  bind(term, "maximum", maximum);

  term.def("where", [](const Term& condition, const Term& a, const Term& b) {
    return derived("where", {&condition, &a, &b},
                   [&] { return where(condition.expr, a.expr, b.expr); });
  });
  term.def("power", [](const Term& x, std::int64_t exponent) {
    return derived("power", {&x}, [&] { return pow(x.expr, exponent); });
  });
  term.def("astype", [](const Term& x, nb::handle name) {
    return derived("astype", {&x}, [&] { return cast(x.expr, dtype_named(name)); });
  });
  term.def("index", [](const Term& like, const Library& library, int axis) {
    return derived("index", {&like}, [&] { return index_in(library, like.expr, axis); });
  });
}

}  // namespace

void Term::hold_arrays(const Library& library, std::vector<nb::object>& owners) const {
  for (const auto& array : arrays) {
    if (!library.owns(array->owner)) continue;  // NumPy's of rank 0 go with any library
    Borrowed now = library.borrow(array->owner, "an operand", Access::read);
    if (!same_elements(array->view, now.view)) {
      fail(value, "an operand of shape ", array->view.shape(), " has been resized or given other",
           " memory since the expression was made; make the expression again");
    }
    if (!now.owner.is(array->owner)) owners.push_back(std::move(now.owner));
  }
}

std::int64_t work_in(const Dims& shape) {
  std::int64_t work = 1;
  for (const std::int64_t length : shape) {
    work = std::min(work * std::min(length, kElementsWorthTheGil), kElementsWorthTheGil);
  }
  return work;
}

void bind_term(nb::module_& module) {
  Binding term(module, "Term");
  term.def_static("of_array", of_array);
  term.def_static("of_scalar", of_scalar);
  term.def("has_same_array", [](const Term& a, const Term& b) {
    return same_elements(a.arrays.at(0)->view, b.arrays.at(0)->view);
  });
  term.def_prop_ro("shape", [](const Term& x) { return to_tuple(x.expr.shape()); });
  term.def_prop_ro("dtype", [](const Term& x) { return python_name(x.expr.dtype()); });
  term.def_prop_ro("takes_cpu_arrays", [](const Term& x) {
    const bool is_in_join = detail::Term::of(x.expr).trace != 0;
    return x.expr.device() == Device::cpu() && !is_in_join;
  });
  bind_operations(term);
}

}  // namespace axfold::python
