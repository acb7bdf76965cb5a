// Maps and row operations on the CPU.
#pragma once

#include <memory>

#include "plan/map_problem.hpp"

namespace axfold::detail::cpu {

std::unique_ptr<Backend> make_backend(const MapProblem& problem);

// Null unless the rows lie along memory and each fits a core's cache, or the whole call is small.
std::unique_ptr<Backend> make_backend(const RowProblem& problem);

// Null unless the rows lie along memory and are neither very short nor very long, and each step is
// a sum, a max, or made of scalars.
std::unique_ptr<Backend> make_backend(const StepsProblem& problem);

}  // namespace axfold::detail::cpu
