#include "cpu/tasks/executor.hpp"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace axfold::detail::cpu {
namespace {

// Shared with the helpers, which may start long after the caller has returned.
class SharedJob {
 public:
  SharedJob(const Loop& loop, int threads) : tasks_(loop, threads) {}

  void help(int worker) {
    ++helping_;
    tasks_.work(worker);
    if (--helping_ > 0 || !leader_sleeps_) return;
    const std::scoped_lock lock(mutex_);
    helpers_left_.notify_one();
  }

  // After this no task is running, and none will start. It waits as the pool's callers do.
  void lead() {
    tasks_.work(0);
    refuse_if_forked(forks_);
    const auto helpers_have_left = [&] { return helping_ == 0; };
    if (!spin_until(helpers_have_left)) {
      leader_sleeps_ = true;
      std::unique_lock lock(mutex_);
      while (!helpers_left_.wait_for(lock, Interruption::kPeriod / 2, helpers_have_left)) {
        lock.unlock();
        if (Interruption* interruption = Interruption::current()) interruption->poll_if_due();
        refuse_if_forked(forks_);
        lock.lock();
      }
    }
    tasks_.rethrow_failure();
  }

 private:
  Tasks tasks_;
  std::atomic<int> helping_ = 0;
  std::atomic<bool> leader_sleeps_ = false;
  unsigned forks_ = forks();
  std::mutex mutex_;
  std::condition_variable helpers_left_;
};

}  // namespace

void run_tasks(Executor& executor, int threads, const Loop& loop) {
  std::shared_ptr<SharedJob> job;
  try {
    const auto helpers =
        static_cast<int>(std::min<std::int64_t>({threads - 1, loop.tasks - 1, executor.threads()}));
    if (helpers > 0) job = std::make_shared<SharedJob>(loop, helpers + 1);
    for (int worker = 1; worker <= helpers; ++worker) {
      executor.submit([job, worker] { job->help(worker); });
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // Results may be written already, so the call goes on with the helpers that it has.
  }
  if (!job) return run_tasks(1, loop);
  job->lead();
}

}  // namespace axfold::detail::cpu
