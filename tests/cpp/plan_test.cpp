// Plans run again and again: at other addresses, from many threads, in a caller's workspace.
#include <algorithm>
#include <cstdlib>
#include <memory>
#include <thread>

#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/expect.hpp"
#include "support/reference.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

// Rough data on the device, with the sums that the reference gives for it.
struct Sums {
  Sums(const Geometry& geometry, std::uint64_t seed)
      : host(Tensor::input(DType::float32, geometry.layout)),
        expected(Tensor::output(
            DType::float32,
            {reference::result_shape(geometry.layout.shape, {.axes = geometry.axes})})),
        blank(expected),
        input(filled(host, seed).copy_to(device())) {
    reference::reduce(Stat::sum, host.view(), {.axes = geometry.axes}, expected.view());
  }

  static Tensor& filled(Tensor& tensor, std::uint64_t seed) {
    Random random(seed);
    fill(tensor, {}, 0, random);
    return tensor;
  }

  // What is wrong with the plan's result, if anything.
  std::string fault_of(const Plan& plan, const RunOptions& options = {}) {
    Tensor actual = blank;
    const Array out = actual.copy_to(device());
    plan.run(input, out, options);
    actual.copy_from(out);
    return difference(actual, expected);
  }

  Tensor host;
  Tensor expected;
  Tensor blank;
  Array input;
};

// Both are cut among threads or blocks, whose partial results go through the workspace.
std::vector<Geometry> split_geometries() {
  const std::int64_t scale = Budget{4, 4, 1}.here();
  return {{{{2, 70'000 * scale}}, {1}}, {{{2'100 * scale, 64}}, {0}}};
}

TEST(Plans, TellTheirResults) {
  const Array x = to_device(std::vector<std::uint8_t>(), {0, 3, 4});
  const Plan plan({Stat::sum, Stat::mean, {Stat::argmax, DType::int16}}, x,
                  {.axes = {1}, .keepdims = true});
  EXPECT_EQ(plan.result_shape(), Dims(0, 1, 4));
  EXPECT_EQ(plan.result_dtype(), DType::uint64);
  EXPECT_EQ(plan.result_dtype(1), DType::float64);
  EXPECT_EQ(plan.result_dtype(2), DType::int16);
  EXPECT_EQ(plan.workspace_bytes(), 0U);
  EXPECT_TRUE(plan.explain().starts_with("stats on " + name_of(device()))) << plan.explain();
}

TEST(Plans, ExplainNoSegmentsWhereThereAreNone) {
  const std::string told = explain(Stat::sum, Array({1 << 22}, DType::float32, device()));
  EXPECT_EQ(told.find("segment"), std::string::npos) << told;
}

TEST(Plans, RunAtOtherAddressesAndAlignments) {
  for (Geometry geometry : split_geometries()) {
    // The array that the plan is made for is gone before the first run.
    const Plan plan(Stat::sum, Sums(geometry, 0).input, {.axes = geometry.axes});
    for (const int misalignment : {0, 4, 1, 16, 0}) {
      geometry.layout.misalignment = misalignment;
      EXPECT_EQ(Sums(geometry, static_cast<std::uint64_t>(misalignment)).fault_of(plan), "")
          << geometry.layout;
    }
  }
}

TEST(Plans, WriteToAnyLayoutOfOut) {
  const Array x = to_device<float>({1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 2});
  const Plan plan(Stat::sum, x, {.axes = {2}});
  const Array out = to_device(std::vector<float>(6));
  plan.run(x, restrided(out, {2, 2}, {2, 1}));
  EXPECT_TRUE(holds<float>(out, {3, 7, 11, 15, 0, 0}));
  plan.run(x, restrided(out, {2, 2}, {1, -4}, 4));
  EXPECT_TRUE(holds<float>(out, {7, 15, 11, 15, 3, 11}));
}

TEST(Plans, TakeAnotherMaskWeightsAndInitial) {
  const auto mask = [](const std::array<bool, 3>& keep) {
    return Array::copy_of(View(keep.data(), {3}), device());
  };
  const Array x = to_device<float>({1, 2, 4});
  const Array out({}, DType::float32, device());
  const Array ends = mask({true, false, true});
  const Plan total(Stat::sum, x, {.where = ends, .initial = 10});
  total.run(x, out, {.where = mask({false, true, true}), .initial = 0.5});
  EXPECT_EQ(out.item<float>(), 6.5);
  total.run(x, out);
  EXPECT_EQ(out.item<float>(), 15);
  total.run(x, out, {.initial = out});  // a running total, in place
  EXPECT_EQ(out.item<float>(), 20);

  const Array weights = to_device<float>({2, 1, 1});
  const Plan average(Stat::mean, x, {.weights = weights});
  average.run(x, out, {.weights = to_device<float>({0, 1, 1})});
  EXPECT_EQ(out.item<float>(), 3);
  average.run(x, out);
  EXPECT_EQ(out.item<float>(), 2);
}

// A temporary array, whose end `watch` shows.
Array watched(const Array& array, std::vector<std::weak_ptr<void>>& watch) {
  const auto owner = std::make_shared<Array>(array);
  watch.emplace_back(owner);
  return {array, owner};
}

TEST(Plans, KeepTemporaryOptionsAliveButNoInputOrOutput) {
  std::vector<std::weak_ptr<void>> kept;
  std::vector<std::weak_ptr<void>> dropped;
  const auto is_gone = [](const std::weak_ptr<void>& owner) { return owner.expired(); };
  const auto values = [] { return to_device<float>({1, 2, 4}); };
  const std::array keep{true, false, true};
  const auto add = [](const Exprs& a, const Exprs& b) { return a[0] + b[0]; };
  {
    const Plan average(Stat::mean, watched(values(), dropped),
                       {.where = watched(Array::copy_of(View(keep.data(), {3}), device()), kept),
                        .weights = watched(to_device<float>({1, 5, 2}), kept).transposed(),
                        .offsets = watched(to_device<int>({0, 3}), kept)});
    const Plan total(Stat::sum, watched(values(), dropped),
                     {.out = watched(sum(values()), dropped)});
    const Plan doubled(Stat::sum, lazy(watched(values(), dropped)) * 2,
                       {.initial = View(watched(sum(values()), kept))});
    const Join join({values()}, add);
    const ReducePlan joined({watched(values(), dropped)}, join,
                            {.offsets = watched(to_device<int>({1, 3}), kept)});
    const Array result = sum(values(), {.out = watched(sum(values()), kept)});
    ASSERT_TRUE(std::ranges::none_of(kept, is_gone));
    EXPECT_TRUE(std::ranges::all_of(dropped, is_gone));

    const Array out({1}, DType::float32, device());
    average.run(values(), out);
    EXPECT_EQ(out.item<float>(), 3);
    joined.run(Exprs{values()}, join, std::vector<View>{out});
    EXPECT_EQ(out.item<float>(), 6);
    doubled.run(lazy(values()) * 2, result);
    EXPECT_EQ(result.item<float>(), 21);
  }
  EXPECT_TRUE(std::ranges::all_of(kept, is_gone));
}

TEST(CallsWithoutPlans, ReadTheirOwnOptionsAndKeepNoneAlive) {
  std::vector<std::weak_ptr<void>> dropped;
  const auto mean_with = [&](std::array<bool, 3> keep, float first_weight, int start) {
    return mean(lazy(watched(to_device<float>({1, 2, 4}), dropped)) * 2,
                {.where = watched(Array::copy_of(View(keep), device()), dropped),
                 .weights = watched(to_device<float>({first_weight, 1, 1}), dropped),
                 .offsets = watched(to_device<int>({start, 3}), dropped)})
        .item<float>();
  };
  EXPECT_EQ(mean_with({true, false, true}, 2, 0), 4);
  EXPECT_TRUE(std::ranges::all_of(dropped, &std::weak_ptr<void>::expired));
  EXPECT_EQ(mean_with({true, true, false}, 3, 0), 2.5);
  EXPECT_EQ(mean_with({true, true, true}, 3, 1), 6);

  const Array x = to_device<float>({1, 2, 4});
  EXPECT_EQ(sum(x).item<float>(), 7);
  EXPECT_EQ(sum(x, {.dtype = DType::float64}).item<double>(), 7);
  const Array out = sum(x);
  EXPECT_EQ(stats(x, {Stat::min, Stat::max})[1].item<float>(), 4);
  EXPECT_THROW(stats(x, {Stat::min, Stat::max}, {.out = out}), Error);
}

TEST(HostCallsWithoutPlans, FollowTheEnvironment) {
  const std::vector<float> x{1, 2, 4};
  EXPECT_EQ(sum(x).item<float>(), 7);
  const char* const given = std::getenv("AXFOLD_CPU_TARGET");
  const std::string saved = given == nullptr ? "" : given;
  setenv("AXFOLD_CPU_TARGET", "unknown", 1);
  EXPECT_THROW(sum(x), Error);
  setenv("AXFOLD_CPU_TARGET", saved.c_str(), 1);
}

TEST(HostCallsWithoutPlans, WorkWhileAThreadEnds) {
  struct Last {
    ~Last() { *total = sum(std::vector<float>{1, 2, 4}).item<float>(); }
    float* total;
  };
  float total = 0;
  std::thread([&] {
    thread_local const Last last{&total};
    sum(std::vector<float>{0, 0, 0});
  }).join();
  EXPECT_EQ(total, 7);
}

TEST(Plans, GiveEachRequestItsOwnInitial) {
  const Array x = to_device(std::vector<std::int32_t>{4, 9, 6});
  const Array keep = to_device(std::vector<std::uint8_t>{1, 0, 1});
  // The second initial value is a temporary array, which the request keeps alive.
  const std::vector<Request> requests{{Stat::min, {}, 5}, {Stat::max, {}, min(x)}, Stat::mean};
  const auto results =
      stats(x, requests, {.where = View::from_bytes(keep.data(), DType::boolean, {3}, device())});
  EXPECT_EQ(results[0].item<std::int32_t>(), 4);
  EXPECT_EQ(results[1].item<std::int32_t>(), 6);
  EXPECT_EQ(results[2].item<double>(), 5);
}

TEST(Plans, KeepAPositionsTypeBesideAWiderMean) {
  const Plan plan({Stat::mean, Stat::argmax}, to_device(std::vector<float>{1, 2}),
                  {.dtype = DType::float64});
  EXPECT_EQ(plan.result_dtype(0), DType::float64);
  EXPECT_EQ(plan.result_dtype(1), DType::int64);
}

TEST(Plans, RunFromEightThreadsAtOnce) {
  for (const Geometry& geometry : split_geometries()) {
    const Plan plan(Stat::sum, Sums(geometry, 0).input, {.axes = geometry.axes});
    std::vector<std::jthread> callers;
    for (std::uint64_t caller = 0; caller < 8; ++caller) {
      callers.emplace_back([&, caller] {
        Sums sums(geometry, caller);
        for (std::int64_t round = 0; round < Budget{20, 20, 2}.here(); ++round) {
          EXPECT_EQ(sums.fault_of(plan), "") << "caller " << caller << ", round " << round;
          EXPECT_EQ(sums.fault_of(Plan(Stat::sum, sums.input, {.axes = geometry.axes})), "");
        }
      });
    }
  }
}

TEST(Plans, AllowAnOutRightBesideTheInput) {
  const Array memory = to_device<float>({0, 1, 2, 4, 0});
  sum(restrided(memory, {3}, {1}, 1), {.out = restrided(memory, {}, {}, 0)});
  sum(restrided(memory, {3}, {1}, 1), {.out = restrided(memory, {}, {}, 4)});
  EXPECT_TRUE(holds<float>(memory, {7, 1, 2, 4, 7}));
}

TEST(Workspaces, MayHoldAnythingAtAnyAlignment) {
  for (const Geometry& geometry : split_geometries()) {
    Sums sums(geometry, 1);
    const Plan plan(Stat::sum, sums.input, {.axes = geometry.axes});
    const std::size_t bytes = plan.workspace_bytes();
    ASSERT_TRUE(bytes > 0 || on_cpu()) << plan.explain();
    for (const int misalignment : {0, 1, 7, 255}) {
      Tensor before =
          Tensor::output(DType::uint8, {.shape = {bytes}, .misalignment = misalignment});
      const Array scratch = Sums::filled(before, 2).copy_to(device());
      for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(sums.fault_of(plan, {.workspace = {scratch.mutable_data(), bytes}}), "")
            << geometry.layout << ", workspace at " << misalignment << ", round " << round;
      }
      Tensor after = before;
      after.copy_from(scratch);
      EXPECT_EQ(difference(Sums::filled(after, 2), before), "") << "around the workspace";
    }
  }
}

TEST(Workspaces, ServeWideColumnsOnEveryDevice) {
  const std::vector<float> ones(std::size_t{2048} * 4096, 1);
  if (on_emulator()) GTEST_SKIP() << "too large for the emulator";
  const Array memory = to_device(ones);
  const View x = restrided(memory, {2048, 4096}, {4096, 1});
  const std::size_t bytes = Plan(Stat::sum, x, {.axes = {0}}).workspace_bytes();
  ASSERT_GT(bytes, 0U);
  const std::vector<std::uint8_t> garbage(bytes, 0xA5);
  const Array scratch = to_device(garbage);
  const Array sums = sum(x, {.axes = {0}, .workspace = {scratch.mutable_data(), bytes}});
  EXPECT_EQ(sums.to_vector<float>(), std::vector<float>(4096, 2048));
  EXPECT_NE(scratch.to_vector<std::uint8_t>(), garbage);
}

TEST(Workspaces, MustBeLargeEnoughAndSeparate) {
  if (on_cpu()) GTEST_SKIP() << "the CPU needs no workspace for so little";
  const Geometry geometry = split_geometries()[0];
  const Sums sums(geometry, 1);
  const Plan plan(Stat::sum, sums.input, {.axes = geometry.axes});
  const std::size_t bytes = plan.workspace_bytes();
  const std::vector<float> sevens(bytes, 7);
  const Array memory = to_device(sevens);
  const View out = restrided(memory, {2}, {1}, std::ssize(sevens) - 2);
  EXPECT_ERROR(
      value,
      "sum: the workspace has " + std::to_string(bytes - 1) + " bytes; expected at least " +
          std::to_string(bytes),
      sum(sums.input, {.axes = {1}, .out = out, .workspace = {memory.mutable_data(), bytes - 1}}));
  EXPECT_ERROR(value, "sum: the workspace overlaps the input; expected",
               plan.run(sums.input, out, {.workspace = {sums.input.mutable_data(), bytes}}));
  EXPECT_ERROR(value, "sum: the workspace overlaps an output; expected",
               plan.run(sums.input, restrided(memory, {2}, {1}),
                        {.workspace = {memory.mutable_data(), bytes}}));
  EXPECT_TRUE(holds(memory, sevens));
}

AXFOLD_SWEEP_SUITE(WorkspaceSizes);

// The largest states over the smallest elements are the worst case. On the CPU the MiB is for each
// thread, which tests/cpu checks with more than one.
TEST_P(WorkspaceSizes, StayUnder5PercentOfTheInputPlus1MiB) {
  const Array never_read({1}, DType::uint8, device());
  std::vector<Geometry> geometries;
  for (const int bits : {20, 24, 28, 33}) {
    for (int outer_bits = 0; outer_bits <= bits; outer_bits += 2) {
      const std::int64_t outer = (1L << outer_bits) + outer_bits % 3;
      const std::int64_t inner = (1L << (bits - outer_bits)) + outer_bits % 4;
      geometries.push_back({{{outer, inner}}, {0}});
      geometries.push_back({{{outer, inner}}, {1}});
      geometries.push_back({{{inner, outer}, {1, inner}}});
      geometries.push_back({{{outer, 5, inner}}, {0, 2}});
    }
  }
  for (const auto& [layout, axes] : share_of(geometries, {kEvery, 96, 5})) {
    const auto* data = static_cast<const std::uint8_t*>(never_read.data());
    const View x = layout.strides.empty() ? View(data, layout.shape, device())
                                          : View(data, layout.shape, layout.strides, device());
    const Plan plan({Stat::var, Stat::argmax}, x, {.axes = axes, .threads = 1});
    EXPECT_LE(plan.workspace_bytes(), static_cast<std::size_t>(x.size() / 20 + (1 << 20)))
        << layout << '\n'
        << plan.explain();
  }
}

}  // namespace
}  // namespace axfold::test
