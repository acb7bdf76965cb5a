// The paths for sequences that run across memory, as those of a transposed array do.
#include "paths.hpp"

namespace axfold::detail::cpu {
namespace {

Shape column_major(const Dims& sizes, const Axes& axes) {
  Shape shape{sizes, axes};
  for (int64 stride = 1; const int64 size : sizes) {
    shape.strides.push_back(stride);
    stride *= size;
  }
  return shape;
}

Shape transposed(int lines, int length) { return column_major({lines, length}, {0, 1}); }

TEST_P(Paths, CrossingLines) {
  nan_share_ = 1e-4;
  const auto path = "crossing lines";
  for (const auto& [lines, length] : {std::pair(65, 128), {17, 1027}, {17, 1545}})
    check_path(path, {Stat::sum}, float32, transposed(lines, length));
  check_path(path, {Stat::argmax}, float32, transposed(520, 1027));
  check_path(path, {Stat::var}, DType::float16, transposed(19, 1031));
  check_path(path, {Stat::var}, float64, transposed(18, 1035), {.skipna = true});
  check_path(path, {Stat::sum}, complex64, transposed(21, 133));
  check_path(path, {Stat::sum, Stat::argmin, Stat::logsumexp}, DType::int32, transposed(17, 2051));
  nan_share_ = 0;
  check_path(path, {Stat::logsumexp}, float32, transposed(17, 301));
  check_path(path, {Stat::sum}, float32, {{2, 20, 11, 13}, {1, 2, 3}, {3000, 1, 20, -220}});
  check_path("crossing lines, staged, split", {Stat::sum}, float32, transposed(67, 4099));
}

TEST_P(Paths, ShortLinesAreTransposedWhole) {
  nan_share_ = 1e-5;
  const auto path = "long rows in lines";
  for (const auto& [lines, length] : {std::pair(1003, 9), {17, 128}, {301, 70}, {131, 515}}) {
    const Shape shape = transposed(lines, length);
    check_path(path, {Stat::sum}, float32, shape);
    check_path(path, {Stat::var, Stat::argmax}, DType::bfloat16, shape, {.skipna = true});
    expect_path(path, check({Stat::mean}, DType::uint8, shape,
                            {.where = make(boolean, {lines, length}),
                             .weights = make(float32, {1, length})}));
    check_at_both_ends({Stat::var}, DType::int16, shape);
  }
  check_path(path, {Stat::var}, float64, {{401, 5, 33}, {0, 2}, {1, 401, 2005}});
}

TEST_P(Paths, CrossingLinesWithOptions) {
  nan_share_ = 1e-5;
  const auto path = "crossing lines";
  for (const auto& [lines, length] : {std::pair(3, 4311), {7, 4096}, {19, 4099}}) {
    const Dims sizes{lines, length};
    const Shape shape = transposed(lines, length);
    expect_path(path,
                check({Stat::sum, Stat::argmax}, float32, shape, {.where = make(boolean, sizes)}));
    expect_path(path, check({Stat::mean}, DType::bfloat16, shape,
                            {.weights = make(float32, {lines, 1}), .skipna = true}));
    expect_path(path, check({Stat::var}, float64, shape, {.weights = make(float64, {1, length})}));
  }
  for (const int run : {5, 67}) {
    const Shape shape{{2, 5, 70, run}, {1, 2, 3}, {400 * run, 1, 5, 350}};
    check_at_both_ends({Stat::sum}, float32, shape);
    check_at_both_ends({Stat::argmin}, DType::int16, shape);
  }
}

TEST_P(Paths, AFewCrossingLines) {
  for (const int lines : {2, 3, 5, 32, 64}) {
    const Shape shape = transposed(lines, 9000 + lines);
    check_path("crossing lines", {Stat::sum}, float32, shape);
    check_path("crossing lines", {Stat::mean, Stat::argmax}, float64, shape, {.skipna = true});
    check_path("crossing lines", {Stat::sum}, DType::bfloat16, shape);
  }
  check_path("crossing lines", {Stat::var}, float32, {{2, 3, 9001}, {1, 2}, {50'000, 1, 5}});
  check_path("crossing lines", {Stat::vector_norm}, DType::int16, {{3, 9001}, {0, 1}, {1, 4}});
  check_path("crossing lines, staged, split", {Stat::sum}, float32, transposed(3, 100'003));
}

// Lengths that nodes divide, that only batches do, and that need a skew.
TEST_P(Paths, CrossingLinesOfSeveralAxes) {
  nan_share_ = 1e-5;
  const auto path = "crossing lines";
  for (const int length : {1024, 1032, 1027}) {
    for (const Axes& axes : {Axes{0, 1, 2}, Axes{1, 2}})
      check_path(path, {Stat::sum}, float32, column_major({3, 173, length}, axes));
    check_path(path, {Stat::argmax}, DType::bfloat16, column_major({16, 67, length}, {0, 2}));
    check_path(path, {Stat::var, Stat::logsumexp}, float32,
               column_major({2, 257, length}, {0, 1, 2}));
    // Each of three planes is transposed, and they lie in reverse.
    check_path(path, {Stat::sum}, float64, {{3, 33, length + 8}, {0, 1, 2}, {-40'000, 1, 33}});
  }
  check_path(path, {Stat::var}, DType::int16, column_major({3, 37, 48, 240}, {0, 2, 3}));
  check_path(path, {Stat::sum}, complex64, column_major({3, 21, 93, 47}, {1, 2, 3}));
}

// Only an input of 32 MiB makes these rows worth their nodes.
TEST_P(Paths, CrossingLinesBeyondTheCaches) {
  if (target().lanes_of_32_bits == 1) GTEST_SKIP() << "lines cross only in vectors";
  expect_path("columns", check({Stat::sum}, float64, column_major({3, 171, 1032}, {1, 2})));
  expect_path("crossing lines", check({Stat::sum}, float64, column_major({3, 171, 8200}, {1, 2})));
  expect_path("crossing lines",
              check({Stat::sum}, float64, column_major({9, 57, 8201}, {0, 1, 2})));
}

TEST_P(Paths, RandomlyPermutedAxes) {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): failures must repeat
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  nan_share_ = 1e-6;
  int crossings = 0;
  for (int round = 0; round < 40; ++round) {
    // In memory's order, nearest first.
    Dims sizes{pick({2, 3, 4, 7, 16, 33}), pick({5, 17, 24, 40}), pick({1, 2, 8, 11})};
    sizes.push_back(((600'000 / (sizes[0] * sizes[1] * sizes[2])) + 32) & pick({-1, -1, -8, -32}));
    const Shape dense = column_major(sizes, {});
    std::array order{0, 1, 2, 3};
    std::swap(order[random() % 3], order[random() % 4]);
    Shape shape{{}, pick({Axes{0, 1, 2, 3}, Axes{1, 2, 3}, Axes{0, 2, 3}, Axes{1, 3}})};
    for (const int axis : order) {
      shape.sizes.push_back(sizes[axis]);
      shape.strides.push_back(dense.strides[axis] * (axis < 2 ? 1 : pick({1, 1, -1})));
    }
    const Stat stat = pick({Stat::sum, Stat::var, Stat::argmax});
    const DType dtype = pick({float32, float32, float64, DType::float16, DType::int16});
    crossings += check({stat}, dtype, shape).find("crossing") != std::string::npos ? 1 : 0;
  }
  if (target().lanes_of_32_bits > 1) {
    EXPECT_GE(crossings, 14);
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
