// One call of axfold.reduce: trace the join, find the plan, allocate the results, run.
#pragma once

#include "library.hpp"

namespace axfold::python {

void bind_joined_call(nb::module_& module, nb::class_<Library>& library);

}  // namespace axfold::python
