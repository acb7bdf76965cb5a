// The operations of expressions, under NumPy's names.
#pragma once

#include <span>
#include <string_view>

#include "axfold/expr.hpp"

namespace axfold::python {

Expr apply_named(std::string_view name, std::span<const Expr* const> x);

}  // namespace axfold::python
