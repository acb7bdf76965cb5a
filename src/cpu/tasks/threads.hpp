// How many threads a call is worth.
#pragma once

#include <cstdint>

#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// AXFOLD_NUM_THREADS, or else the usable processors.
int allowed_threads();

// As many of those as the work can pay for. `max_threads` is 0 for no limit.
int choose_threads(const Problem& problem);

// Work is counted in the time that a sum takes over a byte. A user's reducer is taken to be a sum.
int choose_threads(std::int64_t elements, int max_threads, std::int64_t work_per_element = 4);

// How many outputs a task of the second pass takes: enough to repay it, in whole cache lines.
int64 outputs_per_merge(int64 splits, int64 state_bytes);

}  // namespace axfold::detail::cpu
