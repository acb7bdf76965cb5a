#pragma once

#include <memory>

#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// For a problem without `segments`.
std::unique_ptr<Backend> make_axes_backend(const Problem& problem);

}  // namespace axfold::detail::cpu
