// The threads. They start on first need, sleep once idle for 50 us, and start anew in a forked
// child.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>

#include "base/interruption.hpp"
#include "cpu/kernels/leaves.hpp"

namespace axfold::detail::cpu {

// About what it costs to sleep and be woken.
inline constexpr std::chrono::microseconds kSpin{50};
// Most waits are over by then, and a system call would add to them.
inline constexpr std::chrono::microseconds kSpinBeforeYielding{4};

// Gives up after kSpin. It yields, since the thread that it waits for may need this processor.
template <class Condition>
bool spin_until(const Condition& holds) {
  using Clock = std::chrono::steady_clock;
  if (holds()) return true;
  for (auto start = Clock::now(), now = start; now < start + kSpin; now = Clock::now()) {
    if (now > start + kSpinBeforeYielding) std::this_thread::yield();
    if (holds()) return true;
  }
  return false;
}

// Where one of `parts` nearly equal parts of `count` things starts.
inline std::int64_t start_of_part(std::int64_t part, std::int64_t parts, std::int64_t count) {
  return count / parts * part + std::min(part, count % parts);
}

// With `any`, each thread starts on a share of its own, and then helps with the others'. So it
// finds in its cache what it read or wrote in the call before. With `ascending`, tasks start in
// order, so one may wait for an earlier one.
enum class TaskOrder { any, ascending };

// What to do in parallel: function(context, worker, task) for each task.
struct Loop {
  template <class Body>
  Loop(std::int64_t tasks, const Body& body, TaskOrder order)
      : tasks(tasks),
        order(order),
        function([](const void* erased, int worker, std::int64_t task) {
          (*static_cast<const Body*>(erased))(worker, task);
        }),
        context(&body) {}

  std::int64_t tasks;
  TaskOrder order;
  void (*function)(const void* context, int worker, std::int64_t task);
  const void* context;
};

// A loop's tasks, as threads take them. None starts after one has thrown.
class Tasks {
 public:
  Tasks(const Loop& loop, int threads);

  void work(int worker) noexcept;

  [[nodiscard]] bool are_left() const;

  // Once no thread is at work.
  void rethrow_failure() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  struct alignas(kCacheLine) Share {
    [[nodiscard]] bool has_tasks() const { return next < end; }

    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  // Each thread looks at all of them before it stops.
  static constexpr int kMaxShares = 32;

  Loop loop_;
  int share_count_;
  Interruption* interruption_ = Interruption::current();
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  Share shares_[kMaxShares];
};

// How many forks have led to this process. A poll runs the program's signal handlers, which may
// fork, and then a call finds that its threads are gone.
unsigned forks();
void refuse_if_forked(unsigned forks_before);

void run_tasks(int threads, const Loop& loop);

// Calls body(worker, task) for each task. Once no thread is at work, it returns or rethrows the
// first exception. Calls that overlap have different workers, each below `threads`. The caller is
// worker 0 and waits for no thread to become free, so calls may nest, and need not get all that
// they ask for.
template <class Body>
void parallel_for(int threads, std::int64_t tasks, const Body& body,
                  TaskOrder order = TaskOrder::any) {
  run_tasks(threads, {tasks, body, order});
}

}  // namespace axfold::detail::cpu
