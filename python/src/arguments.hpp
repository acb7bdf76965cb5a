// Plain Python values to and from the library's. `role` names an argument in errors.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "axfold/axes.hpp"
#include "axfold/scalar.hpp"
#include "axfold/stat.hpp"

namespace axfold::python {

namespace nb = nanobind;

using detail::kDTypeCount;
using detail::kStatCount;

std::string class_name(nb::handle value);

// Valid while `string` is.
std::string_view parse_string(nb::handle string, const char* role);

DType dtype_named(std::string_view name);
DType dtype_named(nb::handle name);
Stat stat_named(std::string_view name);

// None for all, an integer, or a sequence of them.
Axes parse_axes(nb::handle axis);

bool parse_flag(nb::handle flag);
double parse_real(nb::handle number, const char* role);
int parse_threads(nb::handle threads);

// Python's own bool, int, float and complex. NumPy's subclasses of them have a dtype.
bool is_python_number(nb::handle value);
Scalar parse_python_number(nb::handle number);

nb::tuple to_tuple(const Dims& dims);

template <class Enumeration>
nb::str python_name(Enumeration value) {
  const std::string_view name = name_of(value);
  return nb::str(name.data(), name.size());
}

}  // namespace axfold::python
