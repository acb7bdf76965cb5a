#include "arguments.hpp"

#include <algorithm>
#include <complex>
#include <limits>

#include "base/fail.hpp"

namespace axfold::python {
namespace {

using detail::fail;
using enum Error::Kind;

template <class Enumeration, std::size_t kCount>
std::optional<Enumeration> find_by_name(std::string_view name) {
  for (std::size_t i = 0; i < kCount; ++i) {
    if (name_of(static_cast<Enumeration>(i)) == name) return static_cast<Enumeration>(i);
  }
  return std::nullopt;
}

// Whatever Python would index a list with, but a bool. One past 64 bits is clamped.
std::optional<std::int64_t> to_integer(nb::handle number) {
  if (PyBool_Check(number.ptr()) || PyIndex_Check(number.ptr()) == 0) return std::nullopt;
  const Py_ssize_t integer = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (integer != -1 || PyErr_Occurred() == nullptr) return integer;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();  // an array that is not one integer
  return std::nullopt;
}

[[noreturn]] void refuse_axis(nb::handle given) {
  fail(type, "axis is ", nb::repr(given).c_str(),
       "; expected None, an integer or a tuple of integers");
}

}  // namespace

std::string class_name(nb::handle value) { return nb::type_name(value.type()).c_str(); }

std::string_view parse_string(nb::handle string, const char* role) {
  if (!PyUnicode_Check(string.ptr())) {
    fail(type, role, " is ", nb::repr(string).c_str(), "; expected a name");
  }
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (characters == nullptr) throw nb::python_error();
  return {characters, static_cast<std::size_t>(size)};
}

DType dtype_named(std::string_view name) {
  if (const auto dtype = find_by_name<DType, kDTypeCount>(name)) return *dtype;
  fail(type, "dtype is ", name, "; expected a boolean, integer, floating or complex type");
}

DType dtype_named(nb::handle name) { return dtype_named(parse_string(name, "dtype")); }

Stat stat_named(std::string_view name) {
  if (const auto stat = find_by_name<Stat, kStatCount>(name)) return *stat;
  std::string known;
  for (std::size_t i = 0; i < kStatCount; ++i) {
    known += detail::text(i == 0 ? "" : ", ", name_of(static_cast<Stat>(i)));
  }
  fail(value, "the statistic is '", name, "'; expected one of ", known,
       name.starts_with("nan") ? ", with skipna=True to leave NaNs out" : "");
}

Axes parse_axes(nb::handle axis) {
  if (axis.is_none()) return Axes::all();
  if (const auto only = to_integer(axis)) return {*only};
  if (!PyTuple_Check(axis.ptr()) && !PyList_Check(axis.ptr()) && !PyRange_Check(axis.ptr())) {
    refuse_axis(axis);
  }
  Dims axes;
  for (const nb::handle item : axis) {
    const auto integer = to_integer(item);
    if (!integer) refuse_axis(axis);
    axes.push_back(*integer);
  }
  return axes;
}

bool parse_flag(nb::handle flag) {
  const int truth = PyObject_IsTrue(flag.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

double parse_real(nb::handle number, const char* role) {
  const double real = PyFloat_AsDouble(number.ptr());
  if (real != -1 || PyErr_Occurred() == nullptr) return real;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  fail(type, role, " is ", nb::repr(number).c_str(), "; expected a real number");
}

int parse_threads(nb::handle threads) {
  if (threads.is_none()) return 0;
  const auto count = to_integer(threads);
  if (!count || *count < 0) {
    fail(count ? value : type, "threads is ", nb::repr(threads).c_str(),
         "; expected a positive integer, or None for all");
  }
  return static_cast<int>(std::min<std::int64_t>(*count, std::numeric_limits<int>::max()));
}

bool is_python_number(nb::handle value) {
  return PyLong_Check(value.ptr()) || PyFloat_CheckExact(value.ptr()) ||
         PyComplex_CheckExact(value.ptr());
}

Scalar parse_python_number(nb::handle number) {
  if (PyComplex_CheckExact(number.ptr())) {
    return std::complex(PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr()));
  }
  if (PyLong_Check(number.ptr())) {
    if (std::int64_t integer = 0; nb::try_cast(number, integer)) return integer;
    if (std::uint64_t integer = 0; nb::try_cast(number, integer)) return integer;
  }
  return parse_real(number, "initial");
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::cast(dims[i]).release().ptr());
  }
  return tuple;
}

}  // namespace axfold::python
