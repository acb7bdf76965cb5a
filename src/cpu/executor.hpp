// Tasks on a caller's pool.
#pragma once

#include "axfold/executor.hpp"
#include "cpu/pool.hpp"

namespace axfold::detail::cpu {

void run_tasks(Executor& executor, int threads, std::int64_t tasks, TaskFunction function,
               const void* context);

// As parallel_for in pool.hpp, which it is if `executor` is null.
template <class Body>
void parallel_for(Executor* executor, int threads, std::int64_t tasks, const Body& body) {
  if (executor == nullptr) return parallel_for(threads, tasks, body);
  // NOLINTNEXTLINE(bugprone-exception-escape): tasks look up only types that were checked
  const TaskFunction call = [](const void* context, int worker, std::int64_t task) noexcept {
    (*static_cast<const Body*>(context))(worker, task);
  };
  run_tasks(*executor, threads, tasks, call, &body);
}

}  // namespace axfold::detail::cpu
