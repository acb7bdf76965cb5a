// Segments and runs of keys. random_test.cpp compares the statistics' segments with the reference.
#include <algorithm>
#include <complex>
#include <limits>
#include <numeric>
#include <span>

#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/device.hpp"
#include "support/expect.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

using Positions = std::vector<std::int64_t>;

Array segment_input() { return to_device<float>({3, 1, 4, 1, 5, 9, 2, 6}); }

TEST(Segments, KeepTheAxisAndCountPositionsFromTheirStart) {
  const Array x = to_device<float>({3, 1, 4, 1, 5, 9, 2, 6, 5, 3}, {2, 5});
  const Array offsets = to_device<std::int32_t>({1, 3, 3, 5});
  const Array sums = segment_reduce(Stat::sum, x, offsets, {.axes = {1}});
  EXPECT_EQ(sums.shape(), Dims(2, 3));
  EXPECT_TRUE(holds<float>(sums, {5, 0, 6, 8, 0, 8}));
  EXPECT_TRUE(
      holds<std::int64_t>(argmax(x, {.axes = {-1}, .offsets = offsets}), {1, -1, 1, 1, -1, 0}));
}

TEST(Segments, ThatAreEmptyCountAsAllLeftOut) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Array offsets = to_device<std::int64_t>({0, 0});
  for (const Array& x : {segment_input(), to_device<float>({})}) {
    const auto results = stats(x, {Stat::max, {Stat::min, {}, 7.0F}, Stat::argmin, Stat::prod},
                               {.offsets = offsets});
    EXPECT_TRUE(holds<float>(results[0], {nan}));
    EXPECT_TRUE(holds<float>(results[1], {7}));
    EXPECT_TRUE(holds<std::int64_t>(results[2], {-1}));
    EXPECT_TRUE(holds<float>(results[3], {1}));
  }
  EXPECT_EQ(segment_reduce(Stat::max, segment_input(), to_device<std::int64_t>({2})).shape(),
            Dims(0));
}

TEST(Segments, OfEveryShortLengthAndAroundPowersOfTwo) {
  Positions lengths(300);
  std::iota(lengths.begin(), lengths.end(), 0);
  for (std::int64_t power = 512; power <= 8192; power *= 2) {
    lengths.insert(lengths.end(), {power - 1, power, power + 1, power + 70});
  }
  const std::vector<std::pair<Stat, DType>> kinds{
      {Stat::sum, DType::float32},  {Stat::sum, DType::float64},    {Stat::mean, DType::float32},
      {Stat::var, DType::bfloat16}, {Stat::argmax, DType::float32}, {Stat::sum, DType::complex64}};
  Random random(base_seed());
  for (const auto& [stat, dtype] : std::span(kinds).first(on_emulator() ? 1 : kinds.size())) {
    random.shuffle(lengths);
    Offsets offsets{{0}};
    std::inclusive_scan(lengths.begin(), lengths.end(), std::back_inserter(offsets.values));
    check({.requests = {stat},
           .dtype = dtype,
           .geometry = {{{offsets.values.back()}}, {0}},
           .data = {{Values::rough}, {Values::zeros}, {Values::tiny, true}, {Values::any_scale}},
           .offsets = offsets});
  }
}

// On a GPU their number decides how many warps each has, and the longest may be listed.
TEST(Segments, ThatAreFewOrManyHaveTheSameBits) {
  const Positions lengths{65'536, 257, 0, 1025, 33'333, 256, 16'385, 7, 65'537, 4099};
  for (const std::size_t count : {1U, 3U, 8U, 10U, 40U, 90U, 250U, 1000U, 4000U, 9000U}) {
    Offsets offsets{{0}};
    for (std::size_t i = 0; i < count; ++i) {
      const auto length = i < lengths.size() ? lengths[i] : std::int64_t(i % 7 == 0 ? i % 400 : 1);
      offsets.values.push_back(offsets.values.back() + length);
    }
    const std::int64_t length = offsets.values.back();
    check({.requests = {Stat::mean},
           .dtype = DType::float32,
           .geometry = count == 3 ? Geometry{{{2, length}}, {1}} : Geometry{{{length}}, {0}},
           .data = {{Values::rough}, {Values::any_scale}},
           .offsets = offsets});
  }
}

// On a GPU its 257 pieces merge in fours, and the last skips four levels. Who is first varies.
TEST(Segments, OfManyPiecesMergeOverFiveLevels) {
  check({.requests = {Stat::var},
         .dtype = DType::float64,
         .geometry = {{{4097, 32}}, {0}},
         .data = std::vector<Data>(8, {Values::rough}),
         .offsets = Offsets{{0, 4097}}});
}

TEST(Segments, OfAPlanTakeNewOffsetsAndAWorkspace) {
  const Array x = segment_input();
  const Array first = to_device<std::int64_t>({0, 2, 8});
  const Plan plan(Stat::sum, x, {.offsets = first});
  const Array out(plan.result_shape(), DType::float32, device());
  plan.run(x, out);
  EXPECT_TRUE(holds<float>(out, {4, 27}));

  const Array dirty = to_device(std::vector<std::uint8_t>(plan.workspace_bytes() + 1, 255));
  const Workspace workspace{static_cast<std::byte*>(dirty.mutable_data()) + 1,
                            plan.workspace_bytes()};
  const Array second = to_device<std::int64_t>({1, 6, 7});
  plan.run(x, out, {.workspace = workspace, .offsets = second});
  EXPECT_TRUE(holds<float>(out, {20, 2}));

  const Array narrow = to_device<std::int32_t>({0, 2, 8});
  EXPECT_ERROR(value, "sum: offsets is int32 (3,)", plan.run(x, out, {.offsets = narrow}));
  EXPECT_ERROR(value, "sum: offsets are given to run",
               Plan(Stat::sum, x).run(x, out, {.offsets = first}));
}

TEST(Segments, RefuseOffsetsOfTheWrongKind) {
  const Array x = to_device<float>({1, 2, 3, 4}, {2, 2});
  const Array offsets = to_device<std::int64_t>({0, 1, 2});
  const auto with = [&](const View& given) {
    return segment_reduce(Stat::sum, x, given, {.axes = {0}});
  };
  EXPECT_ERROR(type, "sum: offsets have type uint64", with(to_device<std::uint64_t>({0, 2})));
  EXPECT_ERROR(value, "sum: offsets have shape (0,)", with(to_device<std::int64_t>({})));
  EXPECT_ERROR(value, "sum: offsets have shape (1, 2)",
               with(to_device<std::int64_t>({0, 2}, {1, 2})));
  EXPECT_ERROR(value, "sum: 2 axes of an array of rank 2", segment_reduce(Stat::sum, x, offsets));
  EXPECT_ERROR(value, "sum: 0 axes", segment_reduce(Stat::sum, x, offsets, {.axes = {}}));
  EXPECT_ERROR(axis, "sum: axis 2 is out of range",
               segment_reduce(Stat::sum, x, offsets, {.axes = {2}}));
  const View endless = restrided(offsets, {(std::int64_t{1} << 57) + 1}, {0});
  EXPECT_ERROR(value, "sum: 144115188075855872 segments of",
               Plan(Stat::sum, x, {.axes = {0}, .offsets = endless}));
  EXPECT_ERROR(value, "sum: keepdims", sum(x, {.axes = {0}, .keepdims = true, .offsets = offsets}));
  EXPECT_ERROR(value, "segment_reduce: the options have offsets",
               segment_reduce(Stat::sum, x, offsets, {.offsets = offsets}));
  EXPECT_ERROR(value, "count: out overlaps offsets",
               count(segment_input(), {.out = restrided(offsets, {2}, {1}), .offsets = offsets}));
  EXPECT_ERROR(value, "max: segment 0 is empty",
               max(to_device<int>({}), {.offsets = to_device<int>({0, 0})}));
}

TEST(HostSegments, RefuseBadOffsetsBeforeWriting) {
  const std::vector<int> x{3, 1, 4, 1};
  std::vector<int> out{7, 7, 7};
  const auto with = [&](const Positions& offsets) {
    return segment_reduce(Stat::max, View(x.data(), {4}), View(offsets.data(), {4}),
                          {.out = View(out.data(), {3})});
  };
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  EXPECT_ERROR(value, "max: offsets[0] is -1; expected 0 to 4", with({-1, 1, 2, 4}));
  EXPECT_ERROR(value, "max: offsets[3] is 5; expected 0 to 4", with({0, 1, 2, 5}));
  EXPECT_ERROR(value, "max: offsets[1] is 9; expected 0 to 4", with({0, 9, 2, 4}));
  EXPECT_ERROR(value, "max: offsets[2] is 1, after 2", with({0, 2, 1, 4}));
  EXPECT_ERROR(value, "max: offsets[2] is -9223372036854775808", with({0, 2, kLowest, 4}));
  EXPECT_ERROR(value, "max: segment 1 is empty, and an integer min or max", with({0, 2, 2, 4}));
  EXPECT_EQ(out, std::vector({7, 7, 7}));

  const Positions gap{0, 0, 4};
  EXPECT_ERROR(value, "reduce: segment 0 is empty, and the join",
               reduce(View(x.data(), {4}), std::plus(), {.offsets = View(gap.data(), {3})}));
  EXPECT_ERROR(value, "sum: offsets are on cuda:0",
               sum(View(x.data(), {4}), {.offsets = View(gap.data(), {3}, Device::cuda())}));
}

// A sanitizer sees any stray read. The margins of the output show stray writes.
TEST(Segments, OnAGpuAreClampedToTheAxis) {
  if (on_cpu()) GTEST_SKIP() << "the CPU refuses such offsets";
  constexpr std::int64_t kLength = 50'000;
  constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();
  const Array x = to_device(std::vector<float>(kLength, 1));
  const Array rising = to_device<std::int64_t>({-kHighest, -5, 10, kLength + 1, kHighest});
  EXPECT_TRUE(holds<float>(segment_reduce(Stat::sum, x, rising), {0, 10, kLength - 10, 0}));

  Random random(base_seed());
  Positions wild(1001);
  for (std::int64_t& offset : wild) {
    offset = random.one_in(4) ? static_cast<std::int64_t>(random.bits()) : random.below(kLength);
  }
  std::vector<float> lengths;
  const auto clamped = [&](std::size_t i) { return std::clamp<std::int64_t>(wild[i], 0, kLength); };
  for (std::size_t i = 0; i < 1000; ++i)
    lengths.push_back(static_cast<float>(std::max<std::int64_t>(clamped(i + 1) - clamped(i), 0)));
  Tensor actual = Tensor::output(DType::float32, {{1000}});
  Tensor expected = actual;
  const Array out = actual.copy_to(device());
  segment_reduce(Stat::sum, x, to_device(wild), {.out = out});
  actual.copy_from(out);
  std::memcpy(expected.view().mutable_data(), lengths.data(), 1000 * sizeof(float));
  EXPECT_EQ(difference(actual, expected), "");
}

template <class T>
void expect_limits_where_empty() {
  using Limits = std::numeric_limits<T>;
  const Array x = to_device<T>({1, 1});
  const auto results = stats(x, {Stat::min, Stat::max}, {.offsets = to_device<int>({1, 1, 2, 0})});
  EXPECT_TRUE(holds<T>(results[0], {Limits::max(), 1, Limits::max()}));
  EXPECT_TRUE(holds<T>(results[1], {Limits::lowest(), 1, Limits::lowest()}));
}

TEST(Segments, OnAGpuHaveStatedResultsWhereTheCpuRefusesEmptyOnes) {
  if (on_cpu()) GTEST_SKIP() << "the CPU refuses such segments";
  expect_limits_where_empty<std::int8_t>();
  expect_limits_where_empty<std::uint16_t>();
  expect_limits_where_empty<std::uint32_t>();
  expect_limits_where_empty<std::int64_t>();
  expect_limits_where_empty<std::uint64_t>();

  const Array offsets = to_device<int>({0, 0, 2});
  const Array integers = to_device<std::int16_t>({3, 4});
  const auto truths = stats(lazy(integers) > 3, {Stat::min, Stat::max}, {.offsets = offsets});
  EXPECT_EQ(truths[0].to_vector<bool>(), std::vector({true, false}));
  EXPECT_EQ(truths[1].to_vector<bool>(), std::vector({false, true}));

  const auto add = [](const Exprs& a, const Exprs& b) {
    return Exprs{a[0] + b[0], a[1] + b[1], a[2] + b[2]};
  };
  const std::vector sums{to_device<std::int16_t>({9, 9}), to_device<float>({9, 9}),
                         to_device<double>({9, 9})};
  reduce({integers, to_device<float>({1, 2}), to_device<double>({5, 6})}, add,
         {.outs = {sums.begin(), sums.end()}, .offsets = offsets});
  EXPECT_TRUE(holds<std::int16_t>(sums[0], {0, 7}));
  EXPECT_TRUE(holds<float>(sums[1], {std::numeric_limits<float>::quiet_NaN(), 3}));
  EXPECT_TRUE(holds<double>(sums[2], {std::numeric_limits<double>::quiet_NaN(), 11}));
}

// Arrays of one shape, cut at random along one axis.
class Cut {
 public:
  Cut(std::uint64_t seed, bool may_be_empty) : random_(base_seed() + seed) {
    const auto width = random_.pick<std::int64_t>({1, 1, 3, 16, 70});
    const std::int64_t length = 1 + random_.below(random_.pick({300, 3000, 40'000}) / width + 1);
    from_end_ = random_.between(1, 2);
    shape_ = from_end_ == 1 ? Dims{width, length} : Dims{length, width};
    cuts_ = random_offsets(length, may_be_empty, random_);
  }

  void add(DType dtype) {
    Tensor tensor = Tensor::input(
        dtype, random_.one_in(2) ? Layout{shape_} : random_layout(shape_, true, random_));
    fill(tensor, {Values::near_one}, 100, random_);
    tensors_.push_back(std::move(tensor));
  }

  // call(arrays, axis, offsets) gives results. The slices are reduced on the CPU, and only a sample
  // of them, since each needs a plan.
  template <class Call>
  void expect_bits_of_slices(const Call& call) {
    std::vector<Array> copies;
    for (const Tensor& tensor : tensors_) copies.push_back(tensor.copy_to(device()));
    const Array offsets = cuts_.on_device();
    const std::vector<Array> results =
        call(Exprs(copies.begin(), copies.end()), -from_end_, offsets);
    const std::int64_t count = offsets.size() - 1;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Array all = Array::copy_of(results[i], Device::cpu());
      for (std::int64_t s = 0; s < count; s += 1 + random_.below(count / 20 + 1)) {
        const auto* bounds = &cuts_.values[static_cast<std::size_t>(s)];
        Exprs slices;
        for (Tensor& tensor : tensors_)
          slices.emplace_back(sliced(tensor.view(), from_end_, bounds[0], bounds[1]));
        ASSERT_EQ(bytes_of(sliced(all, from_end_, s, s + 1)),
                  bytes_of(call(slices, -from_end_, std::nullopt)[i]))
            << "result " << i << " of segment " << s << ", " << bounds[0] << " to " << bounds[1]
            << ", in " << shape_;
      }
    }
  }

 private:
  static std::string bytes_of(const View& view) {
    std::string bytes;
    for (const std::int64_t offset : offsets_of(view.shape(), view.byte_strides())) {
      bytes.append(static_cast<const char*>(view.data()) + offset, size_of(view.dtype()));
    }
    return bytes;
  }

  Random random_;
  int from_end_;
  Dims shape_;
  Offsets cuts_;
  std::vector<Tensor> tensors_;
};

AXFOLD_SWEEP_SUITE(SegmentSlices);

// The join is not associative, so a result shows the whole tree.
TEST_P(SegmentSlices, OfAJoin) {
  for (const std::size_t seed : share_of_indices(48, {kEvery, 12, 2})) {
    SCOPED_TRACE(seed);
    const bool has_initial = seed % 2 == 0;
    Cut cut(seed, has_initial);
    cut.add(std::array{DType::float32, DType::complex128, DType::bfloat16}[seed % 3]);
    cut.add(seed % 3 == 0 ? DType::int64 : DType::int16);
    const auto join = [](const Exprs& a, const Exprs& b) {
      return Exprs{a[0] * 0.75 - b[0], a[1] * 3 + b[1]};
    };
    cut.expect_bits_of_slices(
        [&](const Exprs& operands, int axis, const std::optional<View>& offsets) {
          ReduceOptions options{.axes = {axis}, .offsets = offsets};
          if (has_initial) options.initial = {0.5, 3};
          return reduce(operands, join, options);
        });
  }
}

TEST_P(SegmentSlices, OfAnExpression) {
  for (const std::size_t seed : share_of_indices(48, {kEvery, 12, 2})) {
    SCOPED_TRACE(seed);
    Cut cut(100 + seed, true);
    cut.add(std::array{DType::float32, DType::complex64, DType::float16}[seed % 3]);
    cut.add(seed % 2 == 0 ? DType::float32 : DType::int8);
    cut.expect_bits_of_slices([&](const Exprs& x, int axis, const std::optional<View>& offsets) {
      return stats((x[0] - x[1]) * 3, {Stat::sum, Stat::var}, {.axes = {axis}, .offsets = offsets});
    });
  }
}

template <class Key>
void expect_runs(const std::vector<Key>& keys, const std::vector<Key>& firsts,
                 const Positions& offsets) {
  const Runs runs = find_runs(to_device(keys));
  EXPECT_TRUE(holds(runs.keys, firsts));
  EXPECT_TRUE(holds(runs.offsets, offsets));
}

TEST(SegmentKeys, MatchByValueButNeverAsNaN) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  expect_runs<float>({-0.0F, 0, nan, nan, 1e-45F, 0, 2, 2}, {-0.0F, nan, nan, 1e-45F, 0, 2},
                     {0, 2, 3, 4, 5, 6, 8});
  expect_runs<float>({}, {}, {0});
  expect_runs<float>({nan}, {nan}, {0, 1});
  expect_runs<std::int64_t>({1, 1 + (1LL << 40), 1, 1}, {1, 1 + (1LL << 40), 1}, {0, 1, 2, 4});
  if (on_emulator()) return;
  using Pair = std::complex<float>;
  expect_runs<Pair>({{1, 2}, {1, 2}, {1, 3}, {0, nan}, {0, nan}},
                    {{1, 2}, {1, 3}, {0, nan}, {0, nan}}, {0, 2, 3, 4, 5});
  const auto offsets_as = [](DType dtype, const Array& bits) {
    return find_runs(View::from_bytes(bits.data(), dtype, bits.shape(), device())).offsets;
  };
  EXPECT_TRUE(holds<std::int64_t>(offsets_as(DType::boolean, to_device<std::uint8_t>({1, 2, 0})),
                                  {0, 2, 3}));
  EXPECT_TRUE(holds<std::int64_t>(
      offsets_as(DType::float16, to_device<std::uint16_t>({0, 0x8000, 0x7E00, 0x7E00})),
      {0, 2, 3, 4}));
}

TEST(SegmentKeys, AreFoundAtAnyStride) {
  Random random(base_seed());
  for (std::int64_t trial = 0; trial < Budget{12, 12, 2}.here(); ++trial) {
    const std::int64_t length = Budget{300'000, 2'000'000, 20'000}.here() >> random.below(6);
    Positions offsets = random_offsets(length, false, random).values;
    offsets.front() = 0;
    offsets.back() = length;
    std::vector<std::int16_t> firsts(offsets.size() - 1);
    const int step = random.pick({1, 1, 3});
    std::vector<std::int16_t> keys(static_cast<std::size_t>(length * step), -1);
    for (std::size_t run = 0; run < firsts.size(); ++run) {
      firsts[run] = static_cast<std::int16_t>(run % 3);
      for (auto i = offsets[run]; i < offsets[run + 1]; ++i)
        keys[static_cast<std::size_t>(i * step)] = firsts[run];
    }
    const Array stored = to_device(keys);
    const Runs runs = find_runs(restrided(stored, {length}, {step}));
    EXPECT_TRUE(holds(runs.keys, firsts));
    EXPECT_TRUE(holds(runs.offsets, offsets));
  }
}

TEST(SegmentKeys, AreReduced) {
  const Array x = segment_input();
  const Array keys = to_device<float>({7, 7, 2, 2, 2, 7, 0, 0});
  const auto [firsts, sums] = reduce_runs(Stat::sum, x, keys);
  EXPECT_TRUE(holds<float>(firsts, {7, 2, 7, 0}));
  EXPECT_TRUE(holds<float>(sums, {4, 10, 9, 8}));
  EXPECT_EQ(reduce_runs(Stat::max, to_device<int>({}), to_device<float>({})).results.shape(),
            Dims(0));
  EXPECT_ERROR(value, "reduce_runs: keys have shape (7,); expected (8,)",
               reduce_runs(Stat::sum, x, restrided(keys, {7}, {1})));
  EXPECT_ERROR(value, "find_runs: keys have shape (2, 4)",
               find_runs(restrided(keys, {2, 4}, {4, 1})));
}

}  // namespace
}  // namespace axfold::test
