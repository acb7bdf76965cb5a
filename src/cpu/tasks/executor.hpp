// Tasks on a caller's pool.
#pragma once

#include <atomic>

#include "axfold/executor.hpp"
#include "cpu/tasks/pool.hpp"

namespace axfold::detail::cpu {

void run_tasks(Executor& executor, int threads, const Loop& loop);

// As parallel_for in pool.hpp, which it is if `executor` is null.
template <class Body>
void parallel_for(Executor* executor, int threads, std::int64_t tasks, const Body& body,
                  TaskOrder order = TaskOrder::any) {
  if (executor == nullptr) return parallel_for(threads, tasks, body, order);
  run_tasks(*executor, threads, {tasks, body, order});
}

// Calls body(worker, task, failed), so that a long task can stop once another has thrown.
template <class Body>
void for_each_task(Executor* executor, int threads, std::int64_t tasks, const Body& body) {
  std::atomic<bool> failed = false;
  parallel_for(executor, threads, tasks, [&](int number, std::int64_t task) {
    try {
      body(number, task, failed);
    } catch (...) {
      failed = true;
      throw;
    }
  });
}

}  // namespace axfold::detail::cpu
