// The half of axfold.Expr that is in C++: the library's Expr, and the arrays that it reads.
#pragma once

#include <memory>
#include <vector>

#include "axfold/expr.hpp"
#include "library.hpp"

namespace axfold::python {

struct Term {
  // Throws if an array has been given other memory since it joined, or may no longer be read.
  // `expr` is valid while what this adds to `owners` is alive.
  void hold_arrays(const Library& library, std::vector<nb::object>& owners) const;

  Expr expr;
  std::vector<std::shared_ptr<const Borrowed>> arrays = {};
};

// The number of elements, or any number that is worth the GIL if there are more.
std::int64_t work_in(const Dims& shape);

void bind_term(nb::module_& module);

}  // namespace axfold::python
