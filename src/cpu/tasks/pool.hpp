// The threads. They start on first need, sleep once idle for 50 us, and start anew in a forked
// child.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>

#include "base/interruption.hpp"

namespace axfold::detail::cpu {

// About what it costs to sleep and be woken.
inline constexpr std::chrono::microseconds kSpin{50};

// Gives up after kSpin. It yields, since the thread that it waits for may need this processor.
template <class Condition>
bool spin_until(const Condition& holds) {
  using Clock = std::chrono::steady_clock;
  if (holds()) return true;
  for (const auto deadline = Clock::now() + kSpin; Clock::now() < deadline;) {
    std::this_thread::yield();
    if (holds()) return true;
  }
  return false;
}

// A call's tasks, which its threads take in order. None starts after one has thrown.
class Tasks {
 public:
  using Function = void (*)(const void* context, int worker, std::int64_t task);

  template <class Body>
  static void call(const void* body, int worker, std::int64_t task) {
    (*static_cast<const Body*>(body))(worker, task);
  }

  Tasks(std::int64_t count, Function function, const void* context)
      : count_(count), function_(function), context_(context) {}

  void work(int worker) noexcept;

  [[nodiscard]] bool are_left() const { return next_.load(std::memory_order_relaxed) < count_; }

  // Once no thread is at work.
  void rethrow_failure() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  std::int64_t count_;
  Function function_;
  const void* context_;
  Interruption* interruption_ = Interruption::current();
  std::atomic<std::int64_t> next_{0};
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

[[noreturn]] void refuse_after_fork();

void run_tasks(int threads, std::int64_t tasks, Tasks::Function function, const void* context);

// Calls body(worker, task) for each task, starting them in order. Once no thread is at work, it
// returns or rethrows the first exception. Calls that overlap have different workers, each below
// `threads`. The caller is worker 0 and waits for no thread to become free, so calls may nest, and
// need not get all that they ask for.
template <class Body>
void parallel_for(int threads, std::int64_t tasks, const Body& body) {
  run_tasks(threads, tasks, Tasks::call<Body>, &body);
}

}  // namespace axfold::detail::cpu
