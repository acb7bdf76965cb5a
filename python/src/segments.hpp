// Offsets, keys, prefixes and windows from Python.
#pragma once

#include "axfold/axes.hpp"
#include "axfold/slices.hpp"
#include "library.hpp"

namespace axfold::python {

// `given` is an array, a list, or what Library.find_runs gave. Those on the host follow an input of
// `shape` to its device, and are checked before they go. `like` is one of the input's arrays.
Borrowed borrow_offsets(const Library& library, nb::handle given, nb::handle like, Device device,
                        const Dims& shape, const Axes& axes);

// Sets the one that `given` is.
void read_slices(nb::handle given, std::optional<Prefixes>& prefixes,
                 std::optional<Windows>& windows);

void bind_segments(nb::module_& module, nb::class_<Library>& library);

}  // namespace axfold::python
