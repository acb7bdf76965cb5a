// That the schedule suits a machine with many more cores than those that run this.
#include "cpu/axes/schedule.hpp"

#include "base/fail.hpp"
#include "plan/layout.hpp"
#include "plan/typing.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int kThreads = 64;

struct Job {
  Stat stat;
  DType dtype;
  Dims sizes;
  Axes axes;
  Dims byte_strides = {};
};

Problem problem_of(const Job& job) {
  View input = View::from_bytes(&job, job.dtype, job.sizes);  // never read
  if (!job.byte_strides.empty())
    input = View::from_bytes(&job, job.dtype, job.sizes, job.byte_strides);
  const Layout layout(input, job.axes, false);
  Problem problem;
  problem.outputs = layout.outputs();
  problem.length = layout.length();
  problem.inputs = {layout.operand(input, "the input")};
  problem.pattern = pattern_of(problem.inputs[0]);
  problem.folds = {choose_fold(job.stat, job.dtype, problem.length, {})};
  return problem;
}

// About 2^27 elements each, in every arrangement.
std::vector<Job> large_jobs(int64 scale = 1) {
  constexpr int64 kElements = int64{1} << 27;
  std::vector<Job> jobs;
  for (const auto& [stat, dtype] : {std::pair(Stat::sum, DType::float32),
                                    {Stat::var, DType::float16},
                                    {Stat::max, DType::uint8},
                                    {Stat::argmax, DType::int64}}) {
    for (const int64 length : {3, 127, 4097, 1 << 16, 1 << 22, 1 << 27}) {
      for (const int64 inner : {1, 2, 3, 17, 1025, 1 << 14, 1 << 20}) {
        if (length * inner > 2 * kElements) continue;
        const int64 outer = ceil_div(kElements, length * inner);
        jobs.push_back(
            {stat,
             dtype,
             {outer == 1 ? 1 : outer * scale, outer == 1 ? length * scale : length, inner},
             {1}});
      }
    }
    for (const int64 kept : {2, 61, 1025}) {
      for (const int64 run : {3, 3136}) {
        jobs.push_back({stat, dtype, {scale * kElements / kept / run, kept, run}, {0, 2}});
      }
    }
    const auto size = static_cast<int64>(size_of(dtype));
    for (const int64 lines : {64, 11'587}) {
      jobs.push_back(
          {stat, dtype, {lines, scale * kElements / lines}, {0, 1}, {size, lines * size}});
    }
  }
  return jobs;
}

class Schedules : public OnEachTarget {};
AXFOLD_TEST_ON_EACH_TARGET(Schedules);

TEST_P(Schedules, EveryPassHasSeveralTasksForEachThread) {
  for (const Job& job : large_jobs()) {
    const Problem problem = problem_of(job);
    const Schedule schedule(problem, target(), kThreads);
    EXPECT_GE(schedule.tasks, 4 * kThreads) << text(job.sizes) << schedule.describe();
    if (schedule.crossing) {
      EXPECT_GE(schedule.crossing->tasks, 4 * kThreads) << text(job.sizes);
    }
  }
}

TEST_P(Schedules, WorkersAndSplitsShareNoCacheLine) {
  for (const Job& job : large_jobs()) {
    const Problem problem = problem_of(job);
    const Schedule schedule(problem, target(), kThreads);
    for (const int64 offset : {schedule.scratch.worker_bytes, schedule.scratch.partials,
                               schedule.scratch.split_bytes, schedule.scratch.witnesses}) {
      EXPECT_EQ(offset % kCacheLine, 0) << text(job.sizes) << schedule.describe();
    }
  }
}

// One thread merges each output's splits. That is little beside its share of the first pass.
TEST_P(Schedules, MergesAreShort) {
  for (const Job& job : large_jobs()) {
    const Problem problem = problem_of(job);
    const Schedule schedule(problem, target(), kThreads);
    EXPECT_LE(schedule.splits, problem.outputs * problem.length / kThreads / 1000)
        << text(job.sizes) << schedule.describe();
  }
}

TEST_P(Schedules, ScratchIsASmallPartOfInputsOfAnySize) {
  for (const int64 scale : {1, 10}) {
    for (const Job& job : large_jobs(scale)) {
      const Problem problem = problem_of(job);
      const Schedule schedule(problem, target(), kThreads);
      const int64 input_bytes = problem.outputs * problem.length * schedule.element_bytes;
      EXPECT_LE(schedule.scratch.worker_bytes, 1 << 19) << text(job.sizes) << schedule.describe();
      EXPECT_LE(schedule.scratch.bytes - kThreads * schedule.scratch.worker_bytes, input_bytes / 20)
          << text(job.sizes) << schedule.describe();
    }
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
