#include "errors.hpp"

#include <string>

#include "axfold/error.hpp"

namespace axfold::python {
namespace {

nb::object exception_for(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::value: return nb::borrow(PyExc_ValueError);
    case Error::Kind::axis: return nb::module_::import_("numpy.exceptions").attr("AxisError");
    case Error::Kind::type: return nb::borrow(PyExc_TypeError);
    case Error::Kind::memory: return nb::borrow(PyExc_MemoryError);
    case Error::Kind::device: break;
  }
  return nb::borrow(PyExc_RuntimeError);
}

// A message from C++ may start with the name of a C++ operation, as in "View: ...".
std::string_view without_operation(std::string_view message) {
  const std::size_t space = message.find(' ');
  const bool named = space != std::string_view::npos && space > 0 && message[space - 1] == ':';
  return named ? message.substr(space + 1) : message;
}

[[noreturn]] void raise(nb::handle type, std::string_view operation, std::string_view message) {
  // Formatting replaces bytes that are not UTF-8, which a path or a compiler's log may hold.
  PyErr_Format(type.ptr(), "%s: %s", std::string(operation).c_str(), std::string(message).c_str());
  throw nb::python_error();
}

}  // namespace

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw SignalRaised();
}

nb::object watched_error() { return nb::module_::import_("axfold._errors").attr("WatchedError"); }

void rethrow_naming(std::string_view operation) {
  try {
    throw;
  } catch (const Error& error) {
    raise(exception_for(error.kind()), operation, without_operation(error.what()));
  } catch (const SignalRaised&) {
    throw;
  } catch (const nb::python_error& error) {
    const nb::object watched = watched_error();
    // A library's own exception classes, such as its out-of-memory error, pass unchanged.
    for (PyObject* type : {PyExc_TypeError, PyExc_ValueError, PyExc_RuntimeError, watched.ptr()}) {
      if (error.type().is(type)) raise(type, operation, nb::str(error.value()).c_str());
    }
    if (error.matches(PyExc_OverflowError)) {
      raise(PyExc_ValueError, operation, nb::str(error.value()).c_str());
    }
    throw;
  }
}

}  // namespace axfold::python
