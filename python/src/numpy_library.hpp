// NumPy through its C interface. It also reads the host data of every other library's calls.
#pragma once

#include <memory>
#include <optional>

#include "library.hpp"

namespace axfold::python {

// Call once, before anything else here.
std::unique_ptr<Library> make_numpy_library();

bool is_numpy_array(nb::handle value);

// Copies only an array of the other byte order, and only for reading.
Borrowed borrow_numpy(nb::handle array, const char* role, Access access);

// Anything that NumPy can make an array of. Python's own numbers, alone or in lists, become `weak`.
Borrowed borrow_host_data(nb::handle value, const char* role, std::optional<DType> weak = {});

}  // namespace axfold::python
