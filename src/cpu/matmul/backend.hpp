// Matrix products on the CPU.
#pragma once

#include <memory>

#include "plan/matmul_problem.hpp"

namespace axfold::detail::cpu {

// Null where the general path is faster, and for results of another width than the sums.
std::unique_ptr<Backend> make_backend(const MatmulProblem& problem);

// For one row. Null unless its kernels can read both factors in place.
std::unique_ptr<Backend> make_matvec_backend(const MatmulProblem& problem);

}  // namespace axfold::detail::cpu
