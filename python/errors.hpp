#pragma once

#include <string_view>

namespace axfold::python {

// Call from a catch block. Throws the Python exception that stands for the one caught, with the
// operation's name in front of its message.
[[noreturn]] void rethrow_naming(std::string_view operation);

}  // namespace axfold::python
