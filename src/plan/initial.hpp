// The `initial` option, checked and converted to a fold's accumulator.
#pragma once

#include "axfold/view.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Sets the parameters from a value on the host, which the fold must be able to hold. Of a value on
// `device`, a GPU, only the type can be checked; the kernel reads it.
void set_initial(const View& initial, const Fold& fold, Device device, Destination& destination);

}  // namespace axfold::detail
