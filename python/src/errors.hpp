#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace axfold::python {

namespace nb = nanobind;

// A signal handler's exception, such as KeyboardInterrupt. It reaches the caller unchanged.
class SignalRaised : public nb::python_error {};

// Runs the handlers of the signals that have arrived.
void check_signals();

// Raised by a library for an array that only its framework's operator may read.
nb::object watched_error();

// Call from a catch block. Throws the Python exception that stands for the one caught, with the
// operation's name in front of its message.
[[noreturn]] void rethrow_naming(std::string_view operation);

}  // namespace axfold::python
