#include "cpu/tasks/executor.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace axfold::detail::cpu {
namespace {

// Shared with the helpers, which may start long after the caller has returned.
class SharedJob {
 public:
  SharedJob(std::int64_t tasks, Tasks::Function function, const void* context)
      : tasks_(tasks, function, context) {}

  void help(int worker) {
    std::unique_lock lock(mutex_);
    ++helping_;
    lock.unlock();
    tasks_.work(worker);
    lock.lock();
    if (--helping_ == 0) helpers_left_.notify_one();
  }

  // After this no task is running, and none will start. It waits as the pool's callers do.
  void lead() {
    tasks_.work(0);
    const auto helpers_have_left = [&] { return helping_ == 0; };
    spin_until(helpers_have_left);
    while (true) {
      if (getpid() != process_) refuse_after_fork();
      if (std::unique_lock lock(mutex_);
          helpers_left_.wait_for(lock, Interruption::kPeriod / 2, helpers_have_left))
        break;
      if (Interruption* interruption = Interruption::current()) interruption->poll_if_due();
    }
    tasks_.rethrow_failure();
  }

 private:
  Tasks tasks_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable helpers_left_;
  std::atomic<int> helping_ = 0;
};

}  // namespace

void run_tasks(Executor& executor, int threads, std::int64_t tasks, Tasks::Function function,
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
  job->lead();
}

}  // namespace axfold::detail::cpu
