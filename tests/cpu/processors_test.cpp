#include "cpu/tasks/processors.hpp"

#include <sched.h>

#include <fstream>
#include <map>
#include <thread>

#include "cpu/backend.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_given(const std::map<std::string, std::string>& files) {
  const fs::path root =
      fs::path(testing::TempDir()) / ("axfold_cgroup_" + std::to_string(getpid()));
  for (const auto& [name, contents] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  const auto quota = quota_in_processors(root);
  fs::remove_all(root);
  return quota;
}

std::optional<int> version2_quota(const std::string& parent, const std::string& own) {
  return quota_given({{"proc/self/mountinfo",
                       "21 1 0:5 / /proc rw - proc proc rw\n"
                       "30 1 0:26 / /sys/fs/cgroup rw shared:4 master:1 - cgroup2 cgroup2 rw\n"},
                      {"proc/self/cgroup", "0::/jobs/one\n"},
                      {"sys/fs/cgroup/jobs/cpu.max", parent},
                      {"sys/fs/cgroup/jobs/one/cpu.max", own},
                      {"sys/fs/cgroup/jobs/two/cpu.max", "1 100000\n"}});
}

TEST(Quota, Version2TakesTheTightestAncestorAndRoundsUp) {
  EXPECT_EQ(version2_quota("max 100000\n", "250000 100000\n"), 3);
  EXPECT_EQ(version2_quota("200000 100000\n", "800000 100000\n"), 2);
  EXPECT_EQ(version2_quota("max 100000\n", "5000 100000\n"), 1);
  EXPECT_EQ(version2_quota("max 100000\n", "max 100000\n"), std::nullopt);
}

TEST(Quota, Version1InAContainerThatMountsItsOwnGroup) {
  const auto quota_of = [](const std::string& quota) {
    return quota_given({{"proc/self/mountinfo",
                         "40 1 0:30 /box /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                         "41 1 0:31 /box /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"},
                        {"proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/box/job\n"},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", quota},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n"}});
  };
  EXPECT_EQ(quota_of("200000\n"), 4);
  EXPECT_EQ(quota_of("-1\n"), std::nullopt);
}

TEST(Quota, MissingOrDamagedFilesSetNoLimit) {
  EXPECT_EQ(quota_given({}), std::nullopt);
  EXPECT_EQ(quota_given({{"proc/self/mountinfo", "30 1\n\n- -\n"}}), std::nullopt);
  EXPECT_EQ(version2_quota("", "100000 0\n"), std::nullopt);
  EXPECT_EQ(version2_quota("1e5 100000\n", "99999999999999999999 1\n"), std::nullopt);
}

TEST(Threads, FollowAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(usable_processors(), 1);
  }).join();
}

TEST(Threads, LeaveAProcessorAndGetItBack) {
  std::thread([] {
    const int usable = usable_processors();
    const auto forbidden = forbid_this_processor(pthread_self());
    EXPECT_TRUE(forbidden ? sched_getcpu() != forbidden->number : usable == 1);
    allow_processor(forbidden);
    EXPECT_EQ(usable_processors(), usable);
  }).join();
}

TEST(Threads, KeepAnAffinityThatWasSetMeanwhile) {
  std::thread([] {
    const int processor = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    allow_processor(ForbiddenProcessor{.number = processor ^ 1, .others = 3});
    EXPECT_EQ(usable_processors(), 1);
  }).join();
}

TEST(Threads, TheVariableOverridesTheCountAndIsChecked) {
  for (const std::string& name : target_names()) {
    const ScopedVariable target("AXFOLD_CPU_TARGET", name);
    const ScopedVariable threads("AXFOLD_NUM_THREADS", "300");
    EXPECT_EQ(describe_processor(), name + ", 300 threads");
  }
  for (const char* bad : {"0", "-2", "two", "3x", "4097"}) {
    const ScopedVariable threads("AXFOLD_NUM_THREADS", bad);
    EXPECT_THROW(requested_threads(), Error) << bad;
  }
}

TEST(Threads, FollowTheWorkAndNotTheElementsAlone) {
  const ScopedVariable many("AXFOLD_NUM_THREADS", "64");
  const auto is_shared = [](Stat stat, DType dtype, int64 elements) {
    const View input = View::from_bytes(&elements, dtype, {elements});  // never read
    return explain(stat, input).find(", 1 thread") == std::string::npos;
  };
  EXPECT_FALSE(is_shared(Stat::max, DType::uint8, 1 << 20));
  EXPECT_TRUE(is_shared(Stat::max, DType::float64, 1 << 20));
  EXPECT_FALSE(is_shared(Stat::sum, DType::float32, 1 << 18));
  EXPECT_TRUE(is_shared(Stat::logsumexp, DType::float32, 1 << 18));

  const ScopedVariable bad("AXFOLD_TEST_THREAD_ELEMENTS", "0");
  EXPECT_THROW(is_shared(Stat::sum, DType::float32, 1), Error);
}

}  // namespace
}  // namespace axfold::detail::cpu
