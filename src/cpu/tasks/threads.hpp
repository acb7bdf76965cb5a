// How many threads a call is worth.
#pragma once

#include <cstdint>
#include <limits>

#include "axfold/executor.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// How many of a plan's threads may run now. The process may have lost processors since it was made,
// as the child of a fork often has.
int usable_threads(int planned);

// As many as the work can pay for, up to AXFOLD_NUM_THREADS or else the usable processors.
// `max_threads` is 0 for no limit.
int choose_threads(const Problem& problem);

// Work is counted in the time that a sum takes over a byte. A user's reducer is taken to be a sum.
int choose_threads(std::int64_t elements, int max_threads, std::int64_t work_per_element = 4);

// An executor's threads have usually just worked, and so repay a smaller share than the pool's.
struct ThreadCounts {
  [[nodiscard]] int usable_on(const Executor* executor) const {
    return usable_threads(executor != nullptr ? of_executor : of_pool);
  }

  int of_pool = 1;
  int of_executor = 1;  // never fewer, so scratch for these serves both
};

// For work that has at most `parts`.
ThreadCounts choose_thread_counts(int64 elements, int max_threads, int64 work_per_element,
                                  int64 parts = std::numeric_limits<int64>::max());

// How many outputs a task of the second pass takes: enough to repay it, in whole cache lines.
int64 outputs_per_merge(int64 splits, int64 state_bytes);

}  // namespace axfold::detail::cpu
