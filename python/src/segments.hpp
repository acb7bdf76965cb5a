// Offsets, keys, labels, prefixes and windows from Python.
#pragma once

#include "axfold/axes.hpp"
#include "axfold/slices.hpp"
#include "library.hpp"

namespace axfold::python {

// `given` is an array, a list, or what Library.find_runs gave. Those on the host follow an input of
// `shape` to its device, and are checked before they go. `like` is one of the input's arrays.
Borrowed borrow_offsets(const Library& library, nb::handle given, nb::handle like, Device device,
                        const Dims& shape, const Axes& axes);

Borrowed borrow_labels(const Library& library, nb::handle given, nb::handle like, Device device);

// Sets the option that `given` is: Prefixes, Windows or Groups, of axfold/_types.py. Labels on the
// host follow the input to its device, and are valid while `owners` is alive.
template <class AnyOptions>
void read_slices(const Library& library, nb::handle given, nb::handle like, Device device,
                 std::vector<nb::object>& owners, AnyOptions& options) {
  if (nb::hasattr(given, "width")) {
    options.windows = {nb::cast<std::int64_t>(given[0]), nb::cast<std::int64_t>(given[1])};
  } else if (nb::hasattr(given, "labels")) {
    options.groups = {borrow_labels(library, given[0], like, device).kept_in(owners),
                      nb::cast<std::int64_t>(given[1])};
  } else {
    options.prefixes = {nb::cast<bool>(given[0]), nb::cast<bool>(given[1])};
  }
}

void bind_segments(nb::module_& module, nb::class_<Library>& library);

}  // namespace axfold::python
