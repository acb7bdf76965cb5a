#include "cpu/tasks/pool.hpp"

#include <pthread.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <latch>
#include <span>
#include <stdexcept>
#include <thread>

#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

// Plain counters, so that a thread sanitizer sees any two calls that share a worker or a task.
bool runs_each_task_once(int threads, int64 tasks) {
  std::vector<int> runs(static_cast<std::size_t>(tasks));
  std::vector<int64> by_worker(static_cast<std::size_t>(threads));
  parallel_for(threads, tasks, [&](int worker, int64 task) {
    ++runs.at(static_cast<std::size_t>(task));
    ++by_worker.at(static_cast<std::size_t>(worker));
  });
  return std::ranges::count(runs, 1) == tasks;
}

// Returns only if that many threads really run at once.
void meet(int threads) {
  std::latch all(threads);
  parallel_for(threads, threads, [&](int, int64) { all.arrive_and_wait(); });
}

template <class Body>
bool succeeds_in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // turns a deadlock into a failure
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Pool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7, 64}) {
    for (const int tasks : {0, 1, 2, 5, 1000}) EXPECT_TRUE(runs_each_task_once(threads, tasks));
  }
}

// The first task of each worker, while all are held in theirs.
std::vector<int64> first_tasks(int threads, int64 tasks, TaskOrder order) {
  std::vector<int64> firsts(static_cast<std::size_t>(threads), -1);
  std::latch all(threads);
  const auto note_first = [&](int worker, int64 task) {
    int64& first = firsts.at(static_cast<std::size_t>(worker));
    if (first >= 0) return;
    first = task;
    all.arrive_and_wait();
  };
  parallel_for(threads, tasks, note_first, order);
  return firsts;
}

TEST(Pool, StartsEachWorkerOnItsOwnShareUnlessTasksMustAscend) {
  EXPECT_EQ(first_tasks(3, 11, TaskOrder::any), (std::vector<int64>{0, 4, 8}));
  std::vector<int64> ascending = first_tasks(3, 11, TaskOrder::ascending);
  std::ranges::sort(ascending);
  EXPECT_EQ(ascending, (std::vector<int64>{0, 1, 2}));
}

TEST(Pool, TakesOverTheShareOfAWorkerThatIsHeldUp) {
  std::latch others(99);
  parallel_for(2, 100, [&](int, int64 task) { task == 50 ? others.wait() : others.count_down(); });
  EXPECT_TRUE(others.try_wait());
}

TEST(Pool, RethrowsATasksExceptionAndStartsNoMore) {
  const auto fail_once = [](int, int64 task) {
    if (task == 100) throw std::range_error("task");
  };
  for (const int threads : {1, 7}) {
    EXPECT_THROW(parallel_for(threads, int64{1} << 60, fail_once), std::range_error);
    EXPECT_TRUE(runs_each_task_once(threads, 1000));
  }
}

TEST(Pool, GathersAllThreadsWhetherTheySleepOrLinger) {
  for (const int threads : {64, 64, 2, 33, 64}) meet(threads);
  usleep(5000);
  meet(64);
  EXPECT_TRUE(runs_each_task_once(64, 1000));
}

TEST(Pool, ServesConcurrentAndNestedCallers) {
  std::atomic<int> passed{0};
  const auto call = [&] {
    for (int round = 0; round < 50; ++round) {
      parallel_for(3, 4, [&](int, int64) { passed += runs_each_task_once(4, 20) ? 1 : 0; });
    }
  };
  {
    const std::array callers{std::jthread(call), std::jthread(call), std::jthread(call)};
  }
  EXPECT_EQ(passed, 3 * 50 * 4);
}

// Threads that spun, or woke now and then to look for work, would never give a quiet spell.
TEST(Pool, UsesNoProcessorWhenIdle) {
  std::vector<clockid_t> clocks(4);
  std::latch all(std::ssize(clocks));
  parallel_for(4, 4, [&](int worker, int64) {
    pthread_getcpuclockid(pthread_self(), &clocks.at(static_cast<std::size_t>(worker)));
    all.arrive_and_wait();
  });
  const auto helpers_nanoseconds = [&] {
    int64 total = 0;
    for (const clockid_t clock : std::span(clocks).subspan(1)) {
      timespec used{};
      EXPECT_EQ(clock_gettime(clock, &used), 0);
      total += used.tv_sec * 1'000'000'000 + used.tv_nsec;
    }
    return total;
  };
  bool quiet = false;
  for (int look = 0; look < 100 && !quiet; ++look) {
    const int64 before = helpers_nanoseconds();
    usleep(100'000);
    quiet = helpers_nanoseconds() == before;
  }
  EXPECT_TRUE(quiet);
}

class PoolAfterFork : public testing::Test {
  void SetUp() override {
#if defined(AXFOLD_CHILD_CANNOT_START_THREADS)
    GTEST_SKIP() << "the thread sanitizer and qemu cannot start threads in a forked child";
#endif
  }
};

TEST_F(PoolAfterFork, StartsNewThreads) {
  meet(3);
  EXPECT_TRUE(succeeds_in_child([] {
    meet(3);
    return runs_each_task_once(3, 100);
  }));
  EXPECT_TRUE(runs_each_task_once(3, 100));
}

TEST_F(PoolAfterFork, WorksThoughAnotherThreadWasInsideACall) {
  meet(6);  // starts the threads while none is held
  std::latch inside(3);
  std::latch forked(1);
  const std::jthread caller([&] {
    parallel_for(2, 2, [&](int, int64) {
      inside.count_down();
      forked.wait();
    });
  });
  inside.arrive_and_wait();
  // This one keeps taking the pool's mutex.
  std::latch started(1);
  const std::jthread busy([&](const std::stop_token& stop) {
    started.count_down();
    while (!stop.stop_requested()) parallel_for(3, 3, [](int, int64) {});
  });
  started.wait();
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(succeeds_in_child([] {
      meet(3);
      return true;
    }));
  }
  forked.count_down();
}

TEST_F(PoolAfterFork, CopesWhenNoThreadCanStart) {
  EXPECT_TRUE(succeeds_in_child([] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    std::atomic<int> by_caller{0};
    parallel_for(4, 100, [&](int worker, int64) { by_caller += worker == 0 ? 1 : 0; });
    const std::filesystem::directory_iterator threads("/proc/self/task");
    return by_caller == 100 && std::distance(threads, {}) == 1;
  }));
}

}  // namespace
}  // namespace axfold::detail::cpu
