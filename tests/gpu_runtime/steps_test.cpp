// Fused steps, against a call for each on the CPU.
#include <random>

#include "../tested_gpu.hpp"
#include "api/fused_steps.hpp"
#include "axfold/axfold.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

using detail::FusedSteps;

Array random_array(const Dims& shape, DType dtype) {
  static std::mt19937 generator;  // NOLINT(*-msc32-c, *-msc51-cpp, *-random-generator-seed)
  const Array wide(shape, DType::float64);
  std::generate_n(static_cast<double*>(wide.mutable_data()), wide.size(),
                  [] { return std::normal_distribution(1.0, 3.0)(generator); });
  return cast(wide, dtype).compute();
}

// step(fold, values, is_written) stands for the numbers of a step.
// It gives the map, and two values whose columns are summed.
template <class Step>
Exprs formula(const View& x, const View& weight, DType wide, const Step& step) {
  const Expr scaled = cast(x, wide) / step(Stat::max, -abs(cast(x, wide)) - 1, false);
  const Expr total = step(Stat::sum, scaled * cast(weight, wide), true);
  const Expr root = step(std::nullopt, sqrt(abs(total)), true);
  const Expr map = (scaled - step(Stat::sum, scaled * root, false)) * root;
  // The total of this mean overflows in most rows.
  const Expr huge = abs(scaled) / (abs(scaled) + 1) * (wide == DType::float64 ? 1e308 : 2e38);
  return {
      cast(map + step(Stat::mean, huge, true) / (wide == DType::float64 ? 1e308 : 2e38), x.dtype()),
      map, scaled};
}

// Whether there was a kernel.
bool check_steps(const View& x, int axis, bool sums_columns = false) {
  const DType wide = x.dtype() == DType::float64 ? DType::float64 : DType::float32;
  Dims row;
  for (int i = 0; i < x.rank(); ++i) row.push_back(i == axis ? x.shape()[i] : 1);
  const Array weight = random_array(row, x.dtype());

  std::vector<Array> expected;
  const auto run_alone = [&](std::optional<Stat> fold, const Expr& values, bool is_written) {
    const Array numbers =
        fold ? stats(values, {*fold}, {.axes = {axis}, .keepdims = true})[0] : values.compute();
    if (is_written) expected.push_back(numbers);
    return Expr(numbers);
  };
  const Exprs alone = formula(x, weight, wide, run_alone);
  expected.insert(expected.begin(), alone[0].compute());
  const std::size_t first_sum = expected.size();
  Dims across;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) across.push_back(i);
  }
  if (sums_columns)
    expected.insert(expected.end(), {sum(alone[1], {across}), sum(alone[2], {across})});

  // The copy keeps the strides.
  const Array memory =
      Array::copy_of(View::from_bytes(x.data(), x.dtype(), {x.size()}), tested_gpu());
  const Array weight_there = Array::copy_of(weight, tested_gpu());
  std::vector<FusedSteps::Step> steps;
  const auto add = [&](std::optional<Stat> fold, const Expr& values, bool is_written) {
    steps.push_back({fold, values, cast(0.0, wide), is_written});
    return steps.back().number;
  };
  const Exprs values =
      formula(View::from_bytes(memory.data(), x.dtype(), x.shape(), x.byte_strides(), tested_gpu()),
              weight_there, wide, add);
  const FusedSteps fused(steps, values[0],
                         {values.begin() + 1, values.begin() + (sums_columns ? 3 : 1)}, {axis});
  if (!fused.has_kernel()) return false;

  std::vector<Array> found{Array(x.shape(), x.dtype(), tested_gpu())};
  for (const Dims& shape : fused.later_shapes()) found.emplace_back(shape, wide, tested_gpu());
  EXPECT_EQ(found.size(), expected.size());
  fused.run(std::vector<View>(found.begin(), found.end()), {});
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Array here = Array::copy_of(found[i], Device::cpu());
    EXPECT_TRUE(all(lazy(i < first_sum ? here : sum(here, {across})) == expected[i]).item<bool>())
        << text("result ", i, " of ", x.dtype(), x.shape());
  }
  return true;
}

TEST(FusedSteps, HaveTheBitsOfTheirCallsInLanesWarpsAndBlocks) {
  EXPECT_TRUE(check_steps(random_array({333, 5}, DType::float64), 1));
  EXPECT_TRUE(check_steps(random_array({101, 200}, DType::bfloat16), 1));
  EXPECT_TRUE(check_steps(random_array({7, 1001}, DType::float16), 1));
  EXPECT_TRUE(check_steps(random_array({3, 3000}, DType::float32), 1));
}

TEST(FusedSteps, SumColumnsOverBandsThatAreSubtrees) {
  EXPECT_TRUE(check_steps(random_array({333, 5}, DType::float64), 1, true));
  EXPECT_TRUE(check_steps(random_array({1, 7, 9, 200}, DType::bfloat16), 3, true));
  EXPECT_TRUE(check_steps(random_array({40, 1024}, DType::float16), 1, true));
  EXPECT_TRUE(check_steps(random_array({21, 3000}, DType::float32), 1, true));
}

TEST(FusedSteps, TakeLongRowsInClusters) {
  EXPECT_EQ(check_steps(random_array({10, 40'000}, DType::float32), 1, true),
            gpu::card(tested_gpu()).cluster_blocks > 1);
}

TEST(FusedSteps, WriteEachRowsNumbersInItsPlace) {
  const Array memory = random_array({5, 3, 32}, DType::float32);
  const View swapped = View::from_bytes(memory.data(), DType::float32, {3, 5, 32}, {128, 384, 4});
  EXPECT_TRUE(check_steps(swapped, 2));
  EXPECT_FALSE(check_steps(swapped, 2, true));  // whose bands would be of other rows
}

TEST(FusedSteps, HaveNoKernelForColumnsOrVeryLongRows) {
  EXPECT_FALSE(check_steps(random_array({100, 64}, DType::float32), 0));
  EXPECT_FALSE(check_steps(random_array({1, 600'000}, DType::float32), 1));
}

}  // namespace
}  // namespace axfold::test
