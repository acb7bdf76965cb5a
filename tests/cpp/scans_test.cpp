// Scans and windows. random_test.cpp compares those of the statistics with the reference.
#include <cmath>
#include <numeric>

#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/expect.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

struct GoldenSlices {
  Case call;
  std::uint32_t hash;
};

// Each spans several tiles, on the CPU and on a GPU.
std::vector<GoldenSlices> golden_slices() {
  const auto of = [](std::vector<Request> requests, DType dtype, const Dims& shape, int axis) {
    return Case{.requests = std::move(requests),
                .dtype = dtype,
                .geometry = {{shape}, {axis}},
                .data = {{Values::rough}, {Values::any_scale, true}}};
  };
  const auto scanned = [](Case call, Prefixes prefixes = {}) {
    call.prefixes = prefixes;
    return call;
  };
  const auto rolled = [](Case call, Windows windows) {
    call.windows = windows;
    call.skipna = windows.min_count > 0;
    return call;
  };
  using enum Stat;
  using enum DType;
  return {{scanned(of({sum}, float32, {50'001}, 0)), 0x21B7F728},
          {scanned(of({sum}, bfloat16, {900, 37}, 0), {true, true}), 0xDABC73DC},
          {scanned(of({prod}, float64, {3, 5000}, 1)), 0xDF41C18B},
          {scanned(of({var, argmax}, float32, {3000, 3}, 0)), 0x71974CEE},
          {scanned(of({logsumexp}, float16, {300, 16}, 1), {true, false}), 0xD318ECEA},
          {rolled(of({mean}, float32, {20'000}, 0), {365}), 0x9A91B5AA},
          {rolled(of({Stat::std}, float64, {700, 19}, 0), {30, 28}), 0x90A8703B},
          {rolled(of({max, argmin}, float16, {50, 99}, 1), {7}), 0x6B4B27BC},
          {rolled(of({sum}, complex64, {9000, 2}, 0), {4097}), 0x9BD9C3DD}};
}

AXFOLD_SWEEP_SUITE(GoldenScansAndWindows);

// If one fails, results have changed: mend the code, not the table.
TEST_P(GoldenScansAndWindows, HaveTheirHashes) {
  for (const auto& [call, expected] : share_of(golden_slices(), {kEvery, kEvery, 3})) {
    Hash hash;
    const std::string plan = check(call, &hash);
    EXPECT_EQ(hash.value(), expected) << plan;
  }
}

// A GPU tells the NaN's windows apart at once, and folds all again for the overflow's.
TEST(Windows, OfANanAndOfAnOverflowLeaveTheOthersAlone) {
  std::vector<float> x(9000, 3);
  std::vector<float> expected(x.size() - 2, 3);
  x[5000] = NAN;
  std::fill_n(expected.begin() + 4998, 3, NAN);
  for (const bool overflows : {false, true}) {
    if (overflows) {
      x[100] = x[101] = 0x1.8p127F;
      x[102] = -INFINITY;
      std::ranges::copy(std::array{0x1p126F, 0x1p127F, -INFINITY, -INFINITY, -INFINITY},
                        expected.begin() + 98);
    }
    const auto means = rolling(Stat::mean, to_device(x), {3}).to_vector<float>();
    EXPECT_TRUE(std::ranges::equal(means, expected, [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
  }
}

TEST(Scans, OfAJoinSolveARecurrenceInEitherDirection) {
  constexpr std::int64_t kLength = 9001;
  std::vector<std::uint32_t> terms(2 * kLength);
  std::iota(terms.begin(), terms.end(), 0);
  const Expr b = to_device(terms, {kLength, 2});
  const Exprs operands{b * 2 + 3, b};
  const auto compose = [](const Exprs& left, const Exprs& right) -> Exprs {
    return {left[0] * right[0], left[1] * right[0] + right[1]};
  };
  for (const bool reverse : {false, true}) {
    std::vector<std::uint32_t> expected(terms.size());
    std::array<std::uint32_t, 2> state{7, 7};
    for (std::size_t step = 0; step < terms.size(); ++step) {
      const std::size_t i = reverse ? terms.size() - 1 - step : step;
      expected[i] = state[i % 2] = state[i % 2] * (terms[i] * 2 + 3) + terms[i];
    }
    const ReduceOptions options{.axes = {0}, .initial = {1, 7}, .prefixes = Prefixes{reverse}};
    EXPECT_TRUE(holds(scan(operands, compose, options)[1], expected));
  }
}

TEST(Scans, OfAPlanTakeADirtyWorkspace) {
  const Array ones = to_device(std::vector<float>(40'000, 1));
  const Plan plan(Stat::sum, ones, {.prefixes = Prefixes{}});
  const Array dirty = to_device(std::vector<std::uint8_t>(plan.workspace_bytes() + 1, 255));
  const Workspace workspace{static_cast<std::byte*>(dirty.mutable_data()) + 1,
                            plan.workspace_bytes()};
  std::vector<float> expected(40'000);
  std::iota(expected.begin(), expected.end(), 1.0F);
  for (int run = 0; run < 2; ++run) {
    const Array out = to_device(std::vector<float>(expected.size()));
    plan.run(ones, out, {.workspace = workspace});
    EXPECT_TRUE(holds(out, expected));
  }
}

TEST(HostScans, AreTheSameWhenThreadsTakeTurns) {
  for (const Dims& shape : {Dims{300'001}, Dims{90'000, 3}, Dims{7000, 40}, Dims{7000, 48}}) {
    for (const Stat stat : {Stat::sum, Stat::var}) {
      const std::string plan = check({.requests = {stat},
                                      .dtype = DType::float32,
                                      .geometry = {{shape}, {0}},
                                      .threads = {3},
                                      .data = {{Values::rough}},
                                      .prefixes = Prefixes{stat == Stat::var}});
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "take turns", plan);
    }
  }
}

// Its exponent goes further than a lane of 32 bits is trusted to count, and comes back.
TEST(HostScans, OfALongProductReturnToTheRange) {
  constexpr std::int64_t kHalf = (1 << 21) + 5;
  const Array length({2 * kHalf}, DType::boolean);
  const Expr factors = cast(where(index(length, 0) < kHalf, 0x1p-100, 0x1p100), DType::float32);
  const auto products = cumulative_prod(factors, {.prefixes = Prefixes{true}}).to_vector<float>();
  EXPECT_EQ(products[0], 1);
  EXPECT_EQ(products[1], 0x1p100F);
  EXPECT_EQ(products[2], INFINITY);
}

TEST(HostScansAndWindows, RefuseBadOptionsBeforeWriting) {
  const std::vector<int> x{3, 1, 4, 1};
  const std::array<bool, 4> kept{};
  std::vector<std::int64_t> sums{7, 7, 7, 7};
  EXPECT_ERROR(value, "sum: width is 0", rolling(Stat::sum, x, {0}, {.out = sums}));
  EXPECT_ERROR(value, "sum: min_count is 3; expected 0 to the width, 2",
               rolling(Stat::sum, x, {2, 3}));
  EXPECT_ERROR(type, "sum: min_count is given, and int64 has no NaN",
               rolling(Stat::sum, x, {1, 1}, {.out = sums, .where = kept}));
  EXPECT_ERROR(value, "sum: out has shape (4,); expected (3,)",
               rolling(Stat::sum, x, {2}, {.out = sums}));
  EXPECT_ERROR(value, "sum: out overlaps the input", cumulative_sum(sums, {.out = sums}));
  EXPECT_ERROR(value, "sum: more than one of", cumulative_sum(x, {.keepdims = true}));
  EXPECT_ERROR(value, "sum: 2 axes of an array of rank 2", cumulative_sum(View(x.data(), {2, 2})));
  EXPECT_ERROR(value, "max: include_initial asks",
               scan(Stat::max, x, {.prefixes = Prefixes{false, true}}));
  EXPECT_ERROR(value, "Accumulator: out, a workspace, offsets, prefixes",
               Accumulator(Stat::sum, {.prefixes = Prefixes{}}));
  EXPECT_EQ(sums, (std::vector<std::int64_t>{7, 7, 7, 7}));
  EXPECT_EQ(rolling(Stat::max, x, {5}).shape(), Dims(0));
}

}  // namespace
}  // namespace axfold::test
