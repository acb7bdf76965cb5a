// The base class of axfold.Expr: the library's Expr, and the arrays that it reads.
#pragma once

#include <memory>
#include <vector>

#include "expr/term.hpp"
#include "library.hpp"

namespace axfold::python {

// Uses of one Python object are one input, so that it is read once.
struct HeldArray : detail::ExprInput {
  HeldArray(const View& view, nb::handle object) : ExprInput(view), owner(nb::borrow(object)) {
    identity = object.ptr();
  }

  nb::object owner;
};

struct Term {
  explicit Term(const Expr& given) : expr(given) {}

  // Throws if an array has been given other memory since it joined, or may no longer be read.
  // `expr` is valid while what this adds to `owners` is alive.
  void hold_arrays(const Library& library, std::vector<nb::object>& owners) const;

  Expr expr;
  detail::SmallVector<std::shared_ptr<const HeldArray>, 4> arrays;
  // One of its arrays, or None. NumPy's of rank 0 go with any library, and do not count.
  nb::object like = nb::none();
  nb::object rank_0;  // such an array, if the term is nothing else
  // How it is spelled; see Expr.
  nb::object form = nb::none();
  nb::object operands = nb::tuple();
};

// A new axfold.Expr.
nb::object to_object(const Expr& expr);

bool is_expr(nb::handle value);

// The array as an axfold.Expr, which other expressions of it share their input with.
nb::object of_array(const Library& library, nb::handle array);

// A library outlives every call.
Library& library_of(nb::handle like);
// Null unless the value is an array of a library's own class.
Library* library_of_class(nb::handle value);

void bind_term(nb::module_& module);

// A cast would look up the subclass each time.
inline const Term& term_of(nb::handle expr) {
  return is_expr(expr) && nb::inst_ready(expr) ? *nb::inst_ptr<Term>(expr)
                                               : nb::cast<const Term&>(expr);
}

}  // namespace axfold::python
