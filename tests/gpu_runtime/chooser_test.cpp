// The choice of a kernel, at sizes that no test could run.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "axfold/detail/gpu/choose.hpp"
#include "gpu/tuning.hpp"

namespace axfold::detail::gpu {
namespace {

constexpr Hardware kH100{32, 132};

ProblemTraits dense_traits(int64 units, int64 lines, Dense dense, int element_bytes,
                           int state_bytes) {
  const bool is_columns = dense.columns > 1 && dense.run == 1;
  return {.outputs = units * dense.columns,
          .length = lines * dense.run,
          .prefers_columns = is_columns,
          .run = dense.columns > 1 ? dense.columns : units,
          .dense = dense,
          .has_one_input = true,
          .step_bytes = element_bytes,
          .element_bytes = element_bytes,
          .input_bytes = element_bytes,
          .state_bytes = state_bytes};
}

Tuning any_tuning(std::mt19937_64& random) {
  Tuning tuning;
  for (const Knob& knob : knobs()) {
    const int value = std::uniform_int_distribution(knob.lowest, knob.highest)(random);
    if (random() % 3 == 0) knob.field(tuning) = knob.power_of_two ? fit(value, 1, value) : value;
  }
  return tuning;
}

TEST(Chooser, RowsOfAnyLengthShareFewKernels) {
  for (const int bytes : {1, 2, 4, 8}) {
    for (const int64 rows : {1, 4096, 1'000'000}) {
      // Beside its shape, a kernel depends on whether its rows are whole vectors.
      std::vector<std::pair<KernelShape, bool>> kernels;
      for (int64 length = 1; length <= 5000; ++length) {
        const ProblemTraits traits =
            dense_traits(rows, length, {1, 1}, bytes, 3 * std::max(bytes, 4));
        const KernelShape shape = Chooser(traits, kH100, tuning_for(90, bytes)).choose().shape;
        const std::pair kernel{shape, shape.kind == KernelKind::rows && length % shape.vector == 0};
        if (std::ranges::find(kernels, kernel) == kernels.end()) kernels.push_back(kernel);
      }
      EXPECT_LE(kernels.size(), rows <= 4096 ? 8U : 40U)
          << rows << " rows of " << bytes << "-byte elements";
    }
  }
}

TEST(Chooser, OnlyLargeArraysOfPowerOfTwoRowsLeaveTheSlabKernel) {
  const auto kind = [](int64 rows, int64 length, int state_bytes) {
    const ProblemTraits traits = dense_traits(rows, length, {1, 1}, 4, state_bytes);
    return Chooser(traits, kH100, tuning_for(90, 4)).choose().shape.kind;
  };
  EXPECT_EQ(kind(1 << 20, 16, 4), KernelKind::rows);
  EXPECT_EQ(kind(1 << 20, 17, 4), KernelKind::slab);
  EXPECT_EQ(kind(1 << 20, 16, 12), KernelKind::slab);
  EXPECT_EQ(kind(1 << 10, 16, 4), KernelKind::slab);
}

TEST(Chooser, EveryDenseLaunchIsWithinTheLimits) {
  std::mt19937_64 random(1);
  const auto up_to = [&](int bits) {
    return static_cast<int64>(std::exp2(std::uniform_real_distribution<>(0, bits)(random)));
  };
  int slabs = 0;
  for (int turn = 0; turn < 20'000; ++turn) {
    const int64 columns = up_to(turn % 2 == 0 ? 8 : 22);
    const int64 run = columns > 1 && turn % 3 == 0 ? up_to(11) : 1;
    const int64 lines = 1 + up_to(turn % 5 == 0 ? 30 : 12);
    const int64 units = up_to(16);
    if (static_cast<double>(units * lines) * static_cast<double>(columns * run) > 1e11) continue;
    const int bytes = 1 << random() % 5;
    const auto state_bytes = static_cast<int>(4 * up_to(6));
    const ProblemTraits traits = dense_traits(units, lines, {columns, run}, bytes, state_bytes);
    SCOPED_TRACE(testing::Message() << units << " x " << lines << " x " << columns << " x " << run
                                    << " of " << bytes << " bytes, states of " << state_bytes);
    const Launch launch =
        Chooser(traits, kH100, turn % 4 == 0 ? any_tuning(random) : tuning_for(90, bytes)).choose();
    const Tiling& tiling = launch.tiling;
    ASSERT_LE(launch.shared_bytes, kSharedBytes);
    ASSERT_TRUE(launch.threads > 0 && launch.threads <= kMaxBlockThreads &&
                launch.threads % 32 == 0);
    ASSERT_GE(tiling.groups.value() * tiling.group.value(), traits.outputs);
    // Anything else would not be a subtree.
    ASSERT_TRUE(std::has_single_bit(static_cast<unsigned>(tiling.node)));
    ASSERT_TRUE(tiling.split == traits.length ||
                std::has_single_bit(static_cast<uint64>(tiling.split)));
    if (launch.shape.kind != KernelKind::slab) continue;
    ++slabs;
    ASSERT_TRUE(tiling.slab.positions == traits.length || tiling.slab.positions % tiling.node == 0);
    ASSERT_TRUE(launch.shape.length == 0 || tiling.slab.positions == traits.length);
  }
  EXPECT_GT(slabs, 5000);
}

}  // namespace
}  // namespace axfold::detail::gpu
