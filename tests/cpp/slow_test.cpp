// Counts, positions and offsets past 32 bits. These need several gigabytes, and run only on
// request.
#include <sys/resource.h>

#include <algorithm>
#include <span>

#include "axfold/axfold.hpp"
#include "support/device.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

constexpr std::int64_t kTwoTo32 = std::int64_t{1} << 32;

// Filled on the host, where it stays if that is the device.
template <class T, class Fill>
Array large_array(const Dims& shape, const Fill& fill) {
  const Array host(shape, dtype_of<T>);
  fill(std::span(static_cast<T*>(host.mutable_data()), static_cast<std::size_t>(host.size())));
  return on_cpu() ? host : Array::copy_of(host, device());
}

std::int64_t peak_memory_in_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// First, so that no larger array has raised the peak.
TEST(Slow, SumOfMoreThan2To31BooleansMakesNoWideCopy) {
  const std::int64_t length = kTwoTo32 / 2 + 5;
  const Array x = large_array<bool>({length}, [](auto all) { std::ranges::fill(all, true); });
  const std::int64_t before = peak_memory_in_kib();
  EXPECT_EQ(sum(x).item<std::int64_t>(), length);
  EXPECT_LT(Plan(Stat::sum, x).workspace_bytes(), static_cast<std::size_t>(length / 20));
  if (on_cpu()) {
    EXPECT_LT(peak_memory_in_kib() - before, length / 20 / 1024);
  }
}

TEST(Slow, ArgmaxFindsTheLastOf2To32) {
  const Array x = large_array<std::uint8_t>({kTwoTo32}, [](auto all) {
    std::ranges::fill(all, 0);
    all.back() = 1;
  });
  EXPECT_EQ(argmax(x).item<std::int64_t>(), 4294967295);
}

TEST(Slow, ArgmaxDownColumnsPast2To31Bytes) {
  constexpr std::size_t kWidth = (1 << 23) + 1;
  const Array x = large_array<float>({64, kWidth}, [](auto all) {
    std::ranges::fill(all, 0.0F);
    std::ranges::fill(all.subspan(32 * kWidth, kWidth), 1.0F);
  });
  EXPECT_TRUE(holds(argmax(x, {.axes = {0}}), std::vector<std::int64_t>(kWidth, 32)));
}

TEST(Slow, EveryPatternReachesPast2To32Elements) {
  constexpr std::int64_t kWidth = 1 << 16;
  constexpr std::int64_t kHeight = kWidth + 1;
  const Array x = large_array<std::uint8_t>({kHeight, kWidth}, [](auto all) {
    std::ranges::fill(all, 1);
    all.back() = 3;
  });
  const std::vector<Array> whole = stats(x, {Stat::sum, Stat::argmax, Stat::count, Stat::mean});
  EXPECT_EQ(whole[0].item<std::uint64_t>(), static_cast<std::uint64_t>(x.size() + 2));
  EXPECT_EQ(whole[1].item<std::int64_t>(), x.size() - 1);
  EXPECT_EQ(whole[2].item<std::int64_t>(), x.size());
  EXPECT_EQ(whole[3].item<double>(),
            static_cast<double>(x.size() + 2) / static_cast<double>(x.size()));

  const auto sums_of = [](std::int64_t outputs, std::uint64_t length) {
    std::vector<std::uint64_t> sums(static_cast<std::size_t>(outputs), length);
    sums.back() += 2;
    return sums;
  };
  EXPECT_TRUE(holds(sum(x, {.axes = {0}}), sums_of(kWidth, kHeight)));
  EXPECT_TRUE(holds(sum(x, {.axes = {1}}), sums_of(kHeight, kWidth)));

  // More than 2^31 outputs, from short rows.
  const Array pairs = max(restrided(x, {x.size() / 2, 2}, {2, 1}), {.axes = {1}});
  EXPECT_EQ(sum(pairs).item<std::uint64_t>(), static_cast<std::uint64_t>(pairs.size() + 2));
  EXPECT_EQ(argmax(pairs).item<std::int64_t>(), pairs.size() - 1);
}

// Overlapping windows, of which only the last reaches the last value, take little memory.
TEST(Slow, Float32KeepsCountPast2To32) {
  std::vector<float> values(1 << 17, 1);
  values.back() = 1 << 20;
  const Array memory = to_device(values);
  const View x = restrided(memory, {(1 << 16) + 1, 1 << 16}, {1, 1});
  for (const bool skipna : {false, true}) {
    const std::vector<Array> results =
        stats(x, {Stat::sum, Stat::argmax, Stat::count_nonzero, Stat::var}, {.skipna = skipna});
    EXPECT_EQ(results[0].item<float>(), 0x1p32F + 0x1p20F + 0x1p16F);
    EXPECT_EQ(results[1].item<std::int64_t>(), x.size() - 1);
    EXPECT_EQ(results[2].item<std::int64_t>(), x.size());
    EXPECT_NEAR(results[3].item<float>(), (0x1p20 - 1) * (0x1p20 - 1) / (0x1p32 + 0x1p16), 1e-3);
  }
}

}  // namespace
}  // namespace axfold::test
