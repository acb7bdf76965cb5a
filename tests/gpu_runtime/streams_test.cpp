// Streams and graphs, through the public interface alone.
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <future>
#include <numeric>
#include <thread>

#include "axfold/axfold.hpp"
#include "caller.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

constexpr std::int64_t kRows = 4;

std::int64_t row_length() { return on_emulator() ? 1 << 17 : 1 << 22; }
int repeats() { return on_emulator() ? 4 : 100; }

// Rows long enough to be shared among blocks, on a stream of their own. A row holds one small
// integer throughout, so its sum is exact.
class Rows {
 public:
  [[nodiscard]] Stream stream() const { return stream_.get(); }

  [[nodiscard]] View input() const {
    return View::from_bytes(input_.get(), DType::float32, {kRows, row_length()},
                            {row_length() * 4, 4}, tested_gpu());
  }

  [[nodiscard]] View out() const {
    return View::from_bytes(out_.get(), DType::float32, {kRows}, {4}, tested_gpu());
  }

  // Returns the sums to expect.
  std::vector<float> refill(int first) {
    std::vector<float> sums;
    for (std::int64_t row = 0; row < kRows; ++row) {
      const auto element = static_cast<float>(first + row);
      cuda("cuMemsetD32Async", static_cast<float*>(input_.get()) + row * row_length(),
           std::bit_cast<unsigned>(element), row_length(), stream());
      sums.push_back(element * static_cast<float>(row_length()));
    }
    return sums;
  }

  [[nodiscard]] std::vector<float> sums() const {
    return Array(out(), nullptr, stream()).to_vector<float>();
  }

 private:
  InContext context_;
  Owned stream_ = new_stream();
  Owned input_ = device_memory(static_cast<std::size_t>(kRows * row_length()) * sizeof(float));
  Owned out_ = device_memory(kRows * sizeof(float));
};

// First in the file: the capture covers loading NVRTC, compiling, and making the pool.
TEST(Graph, CapturesTheFirstCallOfAProcess) {
  const TemporaryDirectory empty_cache;
  const std::string usual_cache = detail::environment("AXFOLD_CACHE_DIR");
  setenv("AXFOLD_CACHE_DIR", empty_cache.path().c_str(), 1);
  Rows rows;
  const Owned graph = capture(rows.stream(), [&] {
    sum(rows.input(), {.axes = {1}, .out = rows.out(), .stream = rows.stream()});
  });
  setenv("AXFOLD_CACHE_DIR", usual_cache.c_str(), 1);
  EXPECT_FALSE(fs::is_empty(empty_cache.path())) << "the kernel was loaded before this test";

  for (int replay = 0; replay < repeats(); ++replay) {
    const std::vector<float> expected = rows.refill(replay);
    cuda("cuGraphLaunch", graph.get(), rows.stream());
    ASSERT_EQ(rows.sums(), expected) << "replay " << replay;
  }
}

TEST(Graph, ReplaysWithTheCallersDirtyWorkspace) {
  Rows rows;
  const Plan plan(Stat::sum, rows.input(), {.axes = {1}});
  const std::size_t bytes = plan.workspace_bytes();
  ASSERT_GT(bytes, 0U);
  const Owned memory = device_memory(bytes + 1);
  const Workspace workspace{static_cast<char*>(memory.get()) + 1, bytes};
  const Owned graph = capture(rows.stream(), [&] {
    plan.run(rows.input(), rows.out(), {.stream = rows.stream(), .workspace = workspace});
  });
  for (int replay = 0; replay < repeats(); ++replay) {
    const std::vector<float> expected = rows.refill(replay);
    cuda("cuMemsetD8Async", workspace.data, static_cast<unsigned char>(255 - replay), bytes,
         rows.stream());
    cuda("cuGraphLaunch", graph.get(), rows.stream());
    ASSERT_EQ(rows.sums(), expected) << "replay " << replay;
  }
}

TEST(Graph, CanBeClonedIfTheCallHadAWorkspace) {
  if (on_emulator() || on_hip()) GTEST_SKIP() << "needs NVIDIA's driver";
  Rows rows;
  const Plan plan(Stat::sum, rows.input(), {.axes = {1}});
  const Owned memory = device_memory(plan.workspace_bytes());
  const auto can_be_cloned = [&](Workspace workspace) {
    void* graph = nullptr;
    void* clone = nullptr;
    cuda("cuStreamBeginCapture_v2", rows.stream(), 0);
    plan.run(rows.input(), rows.out(), {.stream = rows.stream(), .workspace = workspace});
    cuda("cuStreamEndCapture", rows.stream(), &graph);
    const bool is_cloned = try_cuda("cuGraphClone", &clone, graph) == 0;
    if (is_cloned) cuda("cuGraphDestroy", clone);
    cuda("cuGraphDestroy", graph);
    return is_cloned;
  };
  EXPECT_TRUE(can_be_cloned({memory.get(), plan.workspace_bytes()}));
  EXPECT_FALSE(can_be_cloned({}));
}

TEST(Graph, CapturesAResultThatFeedsTheNextCall) {
  Rows rows;
  const Owned graph = capture(rows.stream(), [&] {
    const Array sums = sum(rows.input(), {.axes = {1}, .keepdims = true, .stream = rows.stream()});
    max(sums, {.axes = {1}, .out = rows.out(), .stream = rows.stream()});
  });
  for (int replay = 0; replay < repeats(); ++replay) {
    const std::vector<float> expected = rows.refill(replay);
    cuda("cuGraphLaunch", graph.get(), rows.stream());
    ASSERT_EQ(rows.sums(), expected) << "replay " << replay;
  }
}

TEST(Graph, TakesMemoryThatTheCallerAllocatesInItButNotPageableMemory) {
  Rows rows;
  std::array<float, kRows> pageable{};
  const auto column_at = [](void* data) {
    return View::from_bytes(data, DType::float32, {kRows, 1}, {4, 4}, tested_gpu());
  };
  const Owned graph = capture(rows.stream(), [&] {
    const auto sum_into = [&](void* data) {
      sum(rows.input(),
          {.axes = {1}, .keepdims = true, .out = column_at(data), .stream = rows.stream()});
    };
    EXPECT_TRUE(contains(error_of(Error::Kind::value, [&] { sum_into(pageable.data()); }),
                         "is in CPU memory"));
    void* between = nullptr;
    cuda("cuMemAllocAsync", &between, sizeof(pageable), rows.stream());
    sum_into(between);
    max(column_at(between), {.axes = {1}, .out = rows.out(), .stream = rows.stream()});
    cuda("cuMemFreeAsync", between, rows.stream());
  });
  const std::vector<float> expected = rows.refill(3);
  cuda("cuGraphLaunch", graph.get(), rows.stream());
  EXPECT_EQ(rows.sums(), expected);
}

TEST(Graph, IsNotDisturbedByACallOnAnotherThread) {
  Rows captured;
  Rows direct;
  const std::vector<float> expected_captured = captured.refill(1);
  const std::vector<float> expected_direct = direct.refill(20);
  const Owned graph = capture(captured.stream(), [&] {
    auto other = std::async(std::launch::async, [&] {
      return sum(direct.input(), {.axes = {1}, .stream = direct.stream()}).to_vector<float>();
    });
    EXPECT_EQ(other.get(), expected_direct);
    sum(captured.input(), {.axes = {1}, .out = captured.out(), .stream = captured.stream()});
  });
  cuda("cuGraphLaunch", graph.get(), captured.stream());
  EXPECT_EQ(captured.sums(), expected_captured);
}

TEST(Streams, ACallReturnsWhileItsStreamIsHeldUp) {
  if (on_emulator()) GTEST_SKIP() << "the emulator runs each launch at once";
  if (detail::debugging()) GTEST_SKIP() << "AXFOLD_DEBUG waits for each launch";
  Rows rows;
  const Options options{.axes = {1}, .out = rows.out(), .stream = rows.stream()};
  const std::vector<float> earlier = rows.refill(1);
  sum(rows.input(), options);  // Loading a kernel may wait for the device.
  ASSERT_EQ(rows.sums(), earlier);

  // The limit only turns a hang into a failure.
  struct Gate {
    std::promise<void> opener;
    std::future<void> opened = opener.get_future();
    bool gave_up = false;
  } gate;
  void (*hold)(void*) = [](void* data) {
    auto& held = *static_cast<Gate*>(data);
    held.gave_up = held.opened.wait_for(std::chrono::seconds(20)) == std::future_status::timeout;
  };
  cuda("cuLaunchHostFunc", rows.stream(), hold, &gate);
  const std::vector<float> expected = rows.refill(50);
  EXPECT_NO_THROW(sum(rows.input(), options));
  gate.opener.set_value();
  EXPECT_EQ(rows.sums(), expected);
  EXPECT_FALSE(gate.gave_up);
}

TEST(Streams, ThreadsShareAPlanOnStreamsOfTheirOwn) {
  const Plan plan(Stat::sum, Rows().input(), {.axes = {1}});
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Rows rows;
      for (int round = 0; round < repeats(); ++round) {
        const std::vector<float> expected = rows.refill(1000 * thread + round);
        plan.run(rows.input(), rows.out(), {.stream = rows.stream()});
        ASSERT_EQ(rows.sums(), expected) << "thread " << thread << ", round " << round;
      }
    });
  }
}

TEST(Streams, ThreadsShareOneStream) {
  Rows rows;
  const std::vector<float> expected = rows.refill(7);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < repeats(); ++round) {
        const Array sums = sum(rows.input(), {.axes = {1}, .stream = rows.stream()});
        ASSERT_EQ(sums.to_vector<float>(), expected);
      }
    });
  }
}

TEST(Streams, OneThreadKeepsSeveralBusy) {
  std::array<Rows, 4> all;
  std::array<std::vector<float>, all.size()> expected;
  const Plan plan(Stat::sum, all[0].input(), {.axes = {1}});
  for (int round = 0; round < repeats(); ++round) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      expected[i] = all[i].refill(static_cast<int>(100 * i) + round);
      plan.run(all[i].input(), all[i].out(), {.stream = all[i].stream()});
    }
    for (std::size_t i = 0; i < all.size(); ++i) ASSERT_EQ(all[i].sums(), expected[i]);
  }
}

// The driver's functions that a run calls, once an earlier run has prepared the stream.
std::string driver_calls(const View& input, Stream stream) {
  const Plan plan(Stat::sum, input);
  const Array out({}, DType::float32, tested_gpu(), stream);
  plan.run(input, out, {.stream = stream});
  std::string names;
  cuda("axfold_emulator_trace", &names);
  plan.run(input, out, {.stream = stream});
  cuda("axfold_emulator_trace", static_cast<std::string*>(nullptr));
  return names;
}

TEST(Streams, AFullSumIsOneLaunchAndAFewQuestions) {
  if (!on_emulator() || on_hip() || detail::debugging())
    GTEST_SKIP() << "needs the emulator's list of CUDA calls";
  Rows rows;
  rows.refill(1);
  EXPECT_EQ(driver_calls(rows.input(), rows.stream()),
            "cuCtxGetCurrent cuThreadExchangeStreamCaptureMode cuPointerGetAttributes "
            "cuPointerGetAttributes cuStreamIsCapturing cuStreamGetId cuLaunchKernelEx "
            "cuThreadExchangeStreamCaptureMode ");
}

// The emulator runs each launch at once, so there only its list of calls shows the context.
TEST(Streams, TheDefaultOneIsThatOfTheCallersContext) {
  if (on_hip()) GTEST_SKIP() << "HIP has one context for each device";
  Rows rows;
  const Plan plan(Stat::sum, rows.input());
  const std::int64_t length = row_length();
  const std::size_t bytes = static_cast<std::size_t>(length) * sizeof(float);
  for (int round = 1; round <= 2; ++round) {
    const Owned context("cuCtxDestroy_v2", "cuCtxCreate_v2", 0U, 0);
    const Owned memory = device_memory(bytes);
    const View input(static_cast<const float*>(memory.get()), {length}, tested_gpu());
    const auto fill = [&](float element) {
      cuda("cuMemsetD32Async", memory.get(), std::bit_cast<unsigned>(element), length, Stream{});
    };
    fill(0);
    ASSERT_EQ(sum(input).item<float>(), 0);
    if (on_emulator()) {
      EXPECT_FALSE(contains(driver_calls(input, nullptr), "cuCtxPushCurrent"));
    } else {
      void (*dawdle)(void*) = [](void*) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      };
      cuda("cuLaunchHostFunc", Stream{}, dawdle, static_cast<void*>(nullptr));
    }
    fill(1);
    EXPECT_EQ(sum(input).item<float>(), static_cast<float>(length));
    EXPECT_EQ(current_context(), reinterpret_cast<std::intptr_t>(context.get()));

    // A stream of the primary context serves here too.
    const Array out({}, DType::float32, tested_gpu(), rows.stream());
    const Array workspace({plan.workspace_bytes()}, DType::uint8, tested_gpu(), rows.stream());
    const std::vector<float> sums = [&] {
      const InContext primary;
      return rows.refill(round);
    }();
    plan.run(
        rows.input(), out,
        {.stream = rows.stream(), .workspace = {workspace.mutable_data(), plan.workspace_bytes()}});
    EXPECT_EQ(out.item<float>(), std::accumulate(sums.begin(), sums.end(), 0.F));
  }
}

// More streams than keep scratch memory, with calls that plan, allocate and free as they go. It
// comes last, since no later stream gets any.
TEST(Streams, ManyThreadsKeepManyStreamsBusy) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 12; ++thread) {
    threads.emplace_back([thread] {
      std::array<Rows, 4> all;
      for (int round = 0; round < repeats() / 4; ++round) {
        std::vector<std::pair<Array, std::vector<float>>> pending;
        for (Rows& rows : all) {
          auto expected = rows.refill(100 * thread + round + static_cast<int>(pending.size()));
          pending.emplace_back(sum(rows.input(), {.axes = {1}, .stream = rows.stream()}), expected);
        }
        for (const auto& [sums, expected] : pending) ASSERT_EQ(sums.to_vector<float>(), expected);
      }
    });
  }
}

TEST(Launch, RefusesAGridThatWouldWrapAround) {
  const Rows rows;
  const View repeated = View::from_bytes(rows.input().data(), DType::float32,
                                         {std::int64_t{1} << 54, 2}, {0, 4}, tested_gpu());
  EXPECT_TRUE(
      contains(error_of(Error::Kind::value, [&] { Plan(Stat::sum, repeated, {.axes = {1}}); }),
               text("GPU blocks; expected fewer than 2^", on_hip() ? 24 : 31)));
}

// All of the device's memory that arrays can get.
std::vector<Array> hoard(Stream stream) {
  std::vector<Array> taken;
  for (std::int64_t bytes = std::int64_t{1} << 40; bytes > 0;) {
    try {
      taken.emplace_back(Dims{bytes}, DType::uint8, tested_gpu(), stream);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::memory) throw;
      bytes /= 2;
    }
  }
  return taken;
}

TEST(Memory, ACallThatRunsOutLeavesTheNextOneSound) {
  Rows rows;
  const Plan plan(Stat::sum, rows.input(), {.axes = {1}});
  const std::vector<float> expected = rows.refill(3);
  cuda("cuMemsetD32Async", rows.out().mutable_data(), 0U, kRows, rows.stream());
  const auto run = [&] { plan.run(rows.input(), rows.out(), {.stream = rows.stream()}); };

  setenv("AXFOLD_EMULATOR_MEMORY_MIB", "64", 1);
  {
    const std::vector<Array> taken = hoard(rows.stream());
    EXPECT_TRUE(contains(error_of(Error::Kind::memory, run), "could not allocate"));
    error_of(Error::Kind::memory,
             [&] { sum(rows.input(), {.axes = {1}, .stream = rows.stream()}); });
    EXPECT_EQ(on_hip() ? try_cuda("hipGetLastError") : 0, 0);
  }
  unsetenv("AXFOLD_EMULATOR_MEMORY_MIB");
  EXPECT_EQ(rows.sums(), std::vector<float>(kRows));
  run();
  EXPECT_EQ(rows.sums(), expected);
}

TEST(Streams, AnAccumulatorFollowsItsChunksFromOneToAnother) {
  std::array<Rows, 2> sources;
  Accumulator accumulator(Stat::sum, {.axes = {1}});
  std::vector<float> expected(kRows);
  for (int chunk = 0; chunk < 6; ++chunk) {
    Rows& rows = sources[chunk / 2 % 2];
    std::ranges::transform(expected, rows.refill(chunk), expected.begin(), std::plus{});
    accumulator.update(rows.input(), {.stream = rows.stream()});
  }
  const Array result = accumulator.result();
  EXPECT_EQ(result.stream(), sources[0].stream());
  EXPECT_EQ(result.to_vector<float>(), expected);
}

}  // namespace
}  // namespace axfold::test
