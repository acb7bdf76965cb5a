// A back end for problems so small that setting up lanes and tiles would cost more than folding
// each sequence in scalars, where it lies.
#pragma once

#include <memory>

#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// Null for any other problem.
std::unique_ptr<Backend> make_tiny_backend(const Problem& problem);

}  // namespace axfold::detail::cpu
