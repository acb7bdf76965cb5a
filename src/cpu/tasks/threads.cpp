#include "cpu/tasks/threads.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/kernels/statistics.hpp"
#include "cpu/tasks/processors.hpp"

namespace axfold::detail::cpu {
namespace {

// Work is counted in the time that a sum takes over one byte in cache, about 20 ps. The estimates
// are low rather than high: a thread too few costs less than one too many.

// A thread's share outweighs waking it. Columns need more, since splitting them leaves a state for
// each output of each split, and narrows the runs that are read.
constexpr int64 kRowsPerThread = int64{3} << 19;
constexpr int64 kColumnsPerThread = int64{4} << 20;

// A task of the second pass joins about this many states.
constexpr int64 kStatesPerMerge = 8192;

constexpr int64 kPerResult = 32;
constexpr int64 kPerOperation = 2;

int64 work_per_element(const Fold& fold) {
  const auto bytes = static_cast<int64>(size_of(fold.accumulator));
  if (fold.reducer == kNoReducer) return bytes;
  const double work = kCpuRules[fold.reducer].work_per_byte * static_cast<double>(bytes);
  return std::max<int64>(static_cast<int64>(work), 1);
}

int64 work_per_element(const Problem& problem) {
  int64 reading = 0;
  for (const Operand& input : problem.inputs) {
    if (!input.is_index) reading += static_cast<int64>(size_of(input.dtype));
  }
  int64 computing = kPerResult * std::ssize(problem.folds) / std::max<int64>(problem.length, 1);
  for (const Fold& fold : problem.folds) computing += work_per_element(fold);
  if (problem.values) computing += kPerOperation * std::ssize(problem.values->code);
  if (problem.join) computing += kPerOperation * std::ssize(problem.join->code);
  return std::max(reading, computing);
}

int threads_for(int64 elements, int64 elements_per_thread, int64 folds, int max_threads) {
  if (const auto given = requested_thread_elements())
    elements_per_thread = ceil_div<int64>(*given, folds);
  const std::optional<int> requested = requested_threads();
  int64 threads = elements / elements_per_thread;
  if (max_threads != 0) threads = std::min<int64>(threads, max_threads);
  if (threads <= 1) return 1;
  return static_cast<int>(std::min<int64>(threads, requested ? *requested : usable_processors()));
}

}  // namespace

int usable_threads(int planned) {
  if (planned == 1) return 1;
  const std::optional<int> requested = requested_threads();
  return std::min(planned, requested ? *requested : usable_processors());
}

int choose_threads(const Problem& problem) {
  const int64 share = problem.pattern == Pattern::rows ? kRowsPerThread : kColumnsPerThread;
  // The product is the input's size, so it fits.
  return threads_for(problem.outputs * problem.length, ceil_div(share, work_per_element(problem)),
                     std::ssize(problem.folds), problem.max_threads);
}

int choose_threads(int64 elements, int max_threads, int64 work_per_element) {
  return threads_for(elements, kRowsPerThread / work_per_element, 1, max_threads);
}

ThreadCounts choose_thread_counts(int64 elements, int max_threads, int64 work_per_element,
                                  int64 parts) {
  constexpr int64 kAdvantageOfAwake = 4;
  const auto count = [&](int64 work) {
    return static_cast<int>(std::min<int64>(choose_threads(elements, max_threads, work), parts));
  };
  const int of_pool = count(work_per_element);
  return {of_pool, std::max(of_pool, count(kAdvantageOfAwake * work_per_element))};
}

int64 outputs_per_merge(int64 splits, int64 state_bytes) {
  return round_up(ceil_div(kStatesPerMerge, splits),
                  kCacheLine / std::gcd(state_bytes, kCacheLine));
}

}  // namespace axfold::detail::cpu
