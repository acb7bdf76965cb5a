// Maps and row operations on a GPU.
#pragma once

#include <memory>

#include "plan/map_problem.hpp"

namespace axfold::detail::gpu {

// Each compiles the kernel for aligned addresses. A call with others gets another when it runs.
std::unique_ptr<Backend> make_backend(const MapProblem& problem);

// Null if a row does not fit the registers of a block, or of a cluster where the GPU has those.
std::unique_ptr<Backend> make_backend(const RowProblem& problem);

// The same, and null if the rows lie side by side.
std::unique_ptr<Backend> make_backend(const StepsProblem& problem);

}  // namespace axfold::detail::gpu
