#include "cpu/executor.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace axfold::detail::cpu {
namespace {

// Shared with the helpers, which may start long after the caller has returned.
class SharedJob {
 public:
  SharedJob(std::int64_t tasks, TaskFunction function, const void* context)
      : tasks_(tasks), function_(function), context_(context) {}

  void work(int worker) {
    for (std::int64_t task = 0; (task = next_task_++) < tasks_;) function_(context_, worker, task);
  }

  void help(int worker) {
    std::unique_lock lock(mutex_);
    ++helping_;
    lock.unlock();
    work(worker);
    lock.lock();
    if (--helping_ == 0) helpers_left_.notify_one();
  }

  // After this no task is running, and none will start.
  void close() {
    next_task_ = tasks_;
    std::unique_lock lock(mutex_);
    helpers_left_.wait(lock, [&] { return helping_ == 0; });
  }

 private:
  std::int64_t tasks_;
  TaskFunction function_;
  const void* context_;
  std::atomic<std::int64_t> next_task_{0};
  std::mutex mutex_;
  std::condition_variable helpers_left_;
  int helping_ = 0;
};

}  // namespace

void run_tasks(Executor& executor, int threads, std::int64_t tasks, TaskFunction function,
               const void* context) {
  std::shared_ptr<SharedJob> job;
  try {
    const auto helpers = std::min<std::int64_t>({threads - 1, tasks - 1, executor.threads()});
    if (helpers > 0) job = std::make_shared<SharedJob>(tasks, function, context);
    for (int worker = 1; worker <= helpers; ++worker) {
      executor.submit([job, worker] { job->help(worker); });
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // Results may be written already, so the call goes on with the helpers that it has.
  }
  if (!job) return run_tasks(1, tasks, function, context);
  job->work(0);
  job->close();
}

}  // namespace axfold::detail::cpu
