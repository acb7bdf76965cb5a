// Groups. random_test.cpp compares those of the statistics with the reference.
#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/expect.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

Labels scattered_labels(std::int64_t length, std::int64_t groups) {
  Random random(0);
  std::vector<std::int64_t> values;
  while (std::ssize(values) < length) values.push_back(random.below(groups + 2) - 1);
  return {values, groups};
}

AXFOLD_SWEEP_SUITE(GoldenGroups);

// If one fails, results have changed: mend the code, not the table. A GPU sorts these labels by
// one, two and three digits.
TEST_P(GoldenGroups, HaveTheirHashes) {
  const auto of = [](Stat stat, DType dtype, const Dims& shape, std::int64_t groups) {
    return Case{.requests = {stat},
                .dtype = dtype,
                .geometry = {{shape}, {0}},
                .data = {{Values::rough, stat == Stat::argmax}},
                .labels = scattered_labels(shape[0], groups)};
  };
  std::vector<std::pair<Case, std::uint32_t>> cases{
      {of(Stat::sum, DType::float32, {20'001}, 12), 0xDF682DE2},
      {of(Stat::var, DType::float16, {3000, 17}, 300), 0x6AB0B8AD},
      {of(Stat::argmax, DType::float64, {9000}, 66'000), 0xE189B84D}};
  cases[0].first.weights = {DType::float32, {{20'001}}};
  for (const auto& [call, expected] : share_of(cases, {kEvery, kEvery, 2})) {
    Hash hash;
    const std::string plan = check(call, &hash);
    EXPECT_EQ(hash.value(), expected) << plan;
  }
}

TEST(Groups, OfAPlanTakeNewLabelsAndADirtyWorkspace) {
  const Array x = to_device<float>({3, 1, 4, 1, 5});
  const Array first = to_device<int>({1, 0, 1, -1, 0});
  EXPECT_TRUE(holds<float>(group_reduce(Stat::sum, x, first), {6, 7}));

  const Plan plan(Stat::sum, x, {.groups = Groups{first, 3}});
  const Array dirty = to_device(std::vector<std::uint8_t>(plan.workspace_bytes() + 1, 255));
  const Workspace workspace{static_cast<std::byte*>(dirty.mutable_data()) + 1,
                            plan.workspace_bytes()};
  const Array out(plan.result_shape(), DType::float32, device());
  plan.run(x, out, {.workspace = workspace, .labels = to_device<int>({2, 2, 3, 0, 2})});
  EXPECT_TRUE(holds<float>(out, {1, 0, 9}));

  const Array none = group_reduce(Stat::sum, to_device<float>({}), to_device<int>({}), 9000);
  EXPECT_TRUE(holds(none, std::vector<float>(9000)));
}

TEST(Groups, OfAJoinKeepTheirOrderAndIndices) {
  const Array x = to_device<std::int64_t>({3, 1, 4, 1, 5, 9}, {2, 3});
  const Groups groups{to_device<int>({1, 0, 1}), 2};
  const auto digits = [](const Expr& left, const Expr& right) { return left * 100 + right; };
  EXPECT_TRUE(holds<std::int64_t>(
      reduce(x + index(x, 1) * 10, digits, {.axes = {1}, .groups = groups}), {11, 324, 15, 129}));
}

TEST(HostGroups, RefuseBadLabelsBeforeWriting) {
  const std::vector<int> x{3, 1, 4};
  const std::vector<int> labels{0, 2, 2};
  std::vector<int> out{7, 7, 7};
  EXPECT_ERROR(value, "max: group 1 is empty", group_reduce(Stat::max, x, labels, 3, {.out = out}));
  EXPECT_EQ(out, (std::vector<int>{7, 7, 7}));
  EXPECT_ERROR(type, "sum: labels have type float32",
               group_reduce(Stat::sum, x, std::vector{0.F, 1.F, 1.F}));
  EXPECT_ERROR(value, "sum: labels have shape (2,); expected (3,)",
               group_reduce(Stat::sum, x, std::vector{0, 1}));
  EXPECT_ERROR(value, "sum: -1 groups of 3 labels", group_reduce(Stat::sum, x, labels, -1));
  EXPECT_ERROR(value, "sum: 4294967297 groups",
               group_reduce(Stat::sum, x, std::vector{0L, 1L << 32, 0L}));
  EXPECT_ERROR(value, "max: out overlaps labels", group_reduce(Stat::max, x, out, 3, {.out = out}));
  EXPECT_ERROR(value, "sum: labels are given to run",
               Plan(Stat::sum, x).run(x, Array({}, DType::int64), {.labels = labels}));
}

}  // namespace
}  // namespace axfold::test
