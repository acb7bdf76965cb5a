#include "cpu/tasks/pool.hpp"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "axfold/error.hpp"
#include "cpu/tasks/processors.hpp"

namespace axfold::detail::cpu {
namespace {

// Waking is a system call for each thread, so each that starts work wakes the next few.
constexpr int kWokenByEach = 2;

// All threads want the mutex at once, each for a moment. Asleep, they would wake one by one.
void acquire(std::unique_lock<std::mutex>& lock) {
  if (!spin_until([&] { return lock.try_lock(); })) lock.lock();
}

struct Job {
  Tasks tasks;
  int threads;
  int callers_processor = sched_getcpu();

  // Written under the pool's mutex.
  int joined = 1;
  std::atomic<int> helping{0};
  Job* later = nullptr;
  std::condition_variable helpers_left{};

  [[nodiscard]] bool wants_help() const { return joined < threads && tasks.are_left(); }
};

// One of the pool's threads, while it has no job.
class Sleeper {
 public:
  Sleeper() { sem_init(&woken_, 0, 0); }

  void sleep() {
    while (sem_wait(&woken_) != 0) {
    }
    allow_processor(forbidden_);
  }

  void wake() {
    forbidden_ = forbid_this_processor(thread_);
    sem_post(&woken_);
  }

  Sleeper* earlier = nullptr;  // written under the pool's mutex

 private:
  pthread_t thread_ = pthread_self();
  sem_t woken_{};
  std::optional<ForbiddenProcessor> forbidden_;
};

class Pool;

// Not a function's static, whose guard a fork could catch locked.
constinit std::atomic<Pool*> current_pool{nullptr};
constinit std::atomic<unsigned> fork_count{0};

// Never destroyed, so that a reduction may run while the process exits.
class Pool {
 public:
  void run(Job& job) {
    std::unique_lock lock(mutex_, std::defer_lock);
    acquire(lock);
    grow(job.threads - 1);
    *link_to(nullptr) = &job;
    ++posts_;
    unlock_and_recruit(lock);

    job.tasks.work(0);
    refuse_if_forked(forks_);

    const auto helpers_have_left = [&] { return job.helping == 0; };
    spin_until(helpers_have_left);
    acquire(lock);
    *link_to(&job) = job.later;
    // Only this thread can learn of an interruption, and the helpers' tasks may be long.
    while (!job.helpers_left.wait_for(lock, Interruption::kPeriod / 2, helpers_have_left)) {
      lock.unlock();
      if (Interruption* interruption = Interruption::current()) interruption->poll_if_due();
      refuse_if_forked(forks_);
      lock.lock();
    }
  }

 private:
  [[nodiscard]] Job* job_in_need() const {
    Job* job = jobs_;
    while (job != nullptr && !job->wants_help()) job = job->later;
    return job;
  }

  void unlock_and_recruit(std::unique_lock<std::mutex>& lock) {
    const Job* job = job_in_need();
    const int missing = job == nullptr ? 0 : job->threads - job->joined - spinning_;
    std::array<Sleeper*, kWokenByEach> recruits{};
    for (int i = 0; i < std::min(missing, kWokenByEach) && sleepers_ != nullptr; ++i)
      recruits[static_cast<std::size_t>(i)] = std::exchange(sleepers_, sleepers_->earlier);
    lock.unlock();
    for (Sleeper* recruit : recruits) {
      if (recruit != nullptr) recruit->wake();
    }
  }

  Job** link_to(const Job* job) {
    Job** link = &jobs_;
    while (*link != job) link = &(*link)->later;
    return link;
  }

  // If the system refuses a thread, the others take its tasks and the next job asks again.
  void grow(int size) {
    if (size_ >= size) return;
    // New threads inherit the mask, which leaves the program's signals to its own threads. Faults
    // go to the thread that made them, and must reach the program's handlers.
    sigset_t blocked;
    sigset_t saved;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
    const auto start = [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); };
    for (pthread_t thread{}; size_ < size && pthread_create(&thread, nullptr, start, this) == 0;) {
      undo_openmp_binding(thread);
      pthread_detach(thread);
      ++size_;
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  }

  [[noreturn]] void serve() {
    Sleeper self;
    std::unique_lock lock(mutex_);
    while (true) {
      Job* job = job_in_need();
      if (job == nullptr) {
        self.earlier = std::exchange(sleepers_, &self);
        lock.unlock();
        self.sleep();
        acquire(lock);
        continue;
      }
      const int worker = job->joined++;
      ++job->helping;
      unlock_and_recruit(lock);
      // A caller that waited for this thread may have been woken beside it.
      if (sched_getcpu() == job->callers_processor)
        allow_processor(forbid_this_processor(pthread_self()));
      job->tasks.work(worker);
      acquire(lock);
      if (--job->helping == 0) job->helpers_left.notify_one();
      if (job_in_need() == nullptr) linger(lock);
    }
  }

  // A job is often followed at once by its second pass, or by another call.
  void linger(std::unique_lock<std::mutex>& lock) {
    const unsigned seen = posts_;
    ++spinning_;
    lock.unlock();
    spin_until([&] { return posts_ != seen; });
    acquire(lock);
    --spinning_;
  }

  unsigned forks_ = forks();
  std::mutex mutex_;
  Sleeper* sleepers_ = nullptr;
  Job* jobs_ = nullptr;
  int size_ = 0;
  int spinning_ = 0;
  std::atomic<unsigned> posts_{0};
};

Pool& pool() {
  Pool* existing = current_pool.load();
  if (existing != nullptr) return *existing;
  auto made = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

// A child has none of the threads, and the mutex may be held by one of them: it abandons the pool.
[[gnu::constructor]] void handle_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    current_pool.store(nullptr);
    ++fork_count;
  });
}

}  // namespace

unsigned forks() { return fork_count; }

void refuse_if_forked(unsigned forks_before) {
  if (forks() == forks_before) return;
  throw Error(Error::Kind::device, "the process forked during the call, and lost its threads");
}

Tasks::Tasks(const Loop& loop, int threads)
    : loop_(loop), share_count_(loop.order == TaskOrder::any ? std::min(threads, kMaxShares) : 1) {
  for (int i = 0; i < share_count_; ++i) {
    shares_[i].next.store(start_of_part(i, share_count_, loop.tasks), std::memory_order_relaxed);
    shares_[i].end = start_of_part(i + 1, share_count_, loop.tasks);
  }
}

bool Tasks::are_left() const {
  return !has_failed_ &&
         std::any_of(shares_, shares_ + share_count_, std::mem_fn(&Share::has_tasks));
}

void Tasks::work(int worker) noexcept {
  const Interruption::Scope shared(interruption_);
  try {
    for (int i = 0; i < share_count_; ++i) {
      Share& share = shares_[(worker + i) % share_count_];
      while (!has_failed_ && share.has_tasks()) {
        const std::int64_t task = share.next++;
        if (task < share.end) loop_.function(loop_.context, worker, task);
      }
    }
  } catch (...) {
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void run_tasks(int threads, const Loop& loop) {
  threads = static_cast<int>(std::min<std::int64_t>(threads, loop.tasks));
  if (threads <= 1) {
    for (std::int64_t task = 0; task < loop.tasks; ++task) loop.function(loop.context, 0, task);
    return;
  }
  Job job{{loop, threads}, threads};
  pool().run(job);
  job.tasks.rethrow_failure();
}

}  // namespace axfold::detail::cpu
