// How many threads a call is worth.
#pragma once

#include <cstdint>

#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// AXFOLD_NUM_THREADS, or else the usable processors.
int allowed_threads();

// As many of those as the work can pay for. `max_threads` is 0 for no limit.
int choose_threads(const Problem& problem);

// For a user's reducer, which is taken to be as cheap as a sum.
int choose_threads(std::int64_t elements, int max_threads);

// How many outputs a task of the second pass takes: enough to repay it, in whole cache lines.
int64 outputs_per_merge(int64 splits, int64 state_bytes);

}  // namespace axfold::detail::cpu
