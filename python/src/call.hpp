// One call from Python: read the arguments, find the plan, allocate the results, run.
#pragma once

#include "library.hpp"

namespace axfold::python {

// As the user gave them. None stands for an option that was not given.
struct Arguments {
  nb::handle stats;  // a name, which may start with "nan", or a tuple of names
  nb::handle x;
  nb::handle axis;
  nb::handle keepdims;
  nb::handle dtype;
  nb::handle out;
  nb::handle where;
  nb::handle weights;
  nb::handle initial;
  nb::handle skipna;
  nb::handle correction;
  nb::handle ddof;
  nb::handle ord;
  nb::handle threads;
  nb::handle workspace;
  nb::handle offsets;
  nb::handle slices;
};

void bind_calls(nb::module_& module, nb::class_<Library>& library);
void bind_map_calls(nb::module_& module);
void bind_joined_call(nb::module_& module, nb::class_<Library>& library);

}  // namespace axfold::python
