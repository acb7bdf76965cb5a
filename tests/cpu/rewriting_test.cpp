// Offsets and keys that change during a call. The executor or the reducer changes them, in place of
// another thread, so that every run is the same.
#include <algorithm>
#include <functional>
#include <random>

#include "axfold/fold.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

// It runs no task, and acts after the call's checks and before each of its passes.
class Meddler final : public Executor {
 public:
  explicit Meddler(std::function<void()> act) : act_(std::move(act)) {}
  [[nodiscard]] int threads() const override { return 1; }
  void submit(std::function<void()> /*task*/) override { act_(); }

 private:
  std::function<void()> act_;
};

class Rewriting : public testing::Test {
 protected:
  static constexpr int64 kLength = 1 << 14;

  Rewriting() { std::fill_n(ones_, kLength, 1.0F); }

  // Short, middling and cut segments.
  void reset_offsets() {
    offsets_ = {0};
    for (const int64 length : {3, 5, 9, 3000, 100, 100, 1, 5000, 7, 64, 4000, 2, 2}) {
      offsets_.push_back(offsets_.back() + length);
    }
  }

  void spoil_an_offset() {
    const int64 values[] = {INT64_MIN, -1, 0, kLength, kLength + 1, INT64_MAX, below(kLength)};
    offsets_[static_cast<std::size_t>(below(std::ssize(offsets_)))] = values[below(7)];
  }

  int64 below(int64 end) { return std::uniform_int_distribution<int64>(0, end - 1)(random_); }

  // Each result counts elements. Returns whether there were results.
  template <class Reduce>
  static bool is_sane_or_refused(const Reduce& reduce) {
    try {
      const Array counts = reduce();
      for (int64 i = 0; i < counts.size(); ++i) {
        const float count = static_cast<const float*>(counts.data())[i];
        EXPECT_TRUE(count >= 0 && count <= kLength) << count;
      }
      return true;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("changed during the call"), std::string::npos);
      return false;
    }
  }

  const ScopedVariable threads_{"AXFOLD_NUM_THREADS", "2"};
  const ScopedVariable thread_elements_{"AXFOLD_TEST_THREAD_ELEMENTS", "64"};
  const GuardedPages pages_{kLength * sizeof(float)};
  float* ones_ = reinterpret_cast<float*>(pages_.begin());
  std::vector<int64> offsets_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Rewriting, OffsetsOfStatisticsAndJoins) {
  Meddler meddler([&] { spoil_an_offset(); });
  const View x(ones_, {kLength});
  int results = 0;
  for (int round = 0; round < 400; ++round) {
    reset_offsets();
    const View offsets(offsets_.data(), {offsets_.size()});
    results += is_sane_or_refused([&] {
      if (round % 2 == 0) return segment_reduce(Stat::sum, x, offsets, {.executor = &meddler});
      const auto add = [](const Expr& a, const Expr& b) { return a + b; };
      return reduce(lazy(x), add, {.executor = &meddler, .offsets = offsets});
    });
  }
  EXPECT_GT(results, 0);
  EXPECT_LT(results, 400);
}

// It must never get a state that nobody wrote.
TEST_F(Rewriting, OffsetsBetweenTheTasksOfACompileTimeReducer) {
  Meddler idle([] {});
  const TypedView<const float> x(ones_, {kLength});
  const auto add = [&](float a, float b) {
    if (a < 1 || b < 1) ADD_FAILURE() << "joins " << a << " and " << b;
    if (a == 128 && below(16) == 0) spoil_an_offset();
    return a + b;
  };
  int refusals = 0;
  for (int round = 0; round < 400; ++round) {
    reset_offsets();
    const View offsets(offsets_.data(), {offsets_.size()});
    std::vector<float> counts(offsets_.size() - 1);
    try {
      segment_fold_into(x, offsets, TypedView(counts.data(), {counts.size()}), add,
                        {.executor = &idle});
    } catch (const Error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST_F(Rewriting, KeysThatLoseRunsOnceTheyAreCounted) {
  std::vector<int> keys(1 << 18);
  keys[1000] = keys[200'000] = 1;
  int passes = 0;
  Meddler meddler([&] { keys[1000] = ++passes < 2 ? 1 : 0; });
  EXPECT_FALSE(is_sane_or_refused([&] {
    return reduce_runs(Stat::sum, View(ones_, {keys.size()}, {0}), View(keys.data(), {keys.size()}),
                       {.executor = &meddler})
        .results;
  }));
}

}  // namespace
}  // namespace axfold::detail::cpu
