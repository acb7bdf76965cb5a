// One kernel of every pattern, against the CPU's bits. CMakeLists.txt has AMD's compilers take
// each.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "axfold/axfold.hpp"
#include "support/device.hpp"

namespace axfold::test {
namespace {

using std::int64_t;

// Each byte has its second bit from the top clear, so a float of any width is finite.
Array random_array(const Dims& shape, DType dtype, Device place) {
  std::mt19937 generator;
  const Array values(shape, dtype);
  std::generate_n(static_cast<unsigned char*>(values.mutable_data()),
                  static_cast<std::size_t>(values.size()) * size_of(dtype),
                  [&] { return static_cast<unsigned char>(generator() & 0xBF); });
  return Array::copy_of(values, place);
}

void expect_the_cpus_bits(const std::function<Array(Device)>& result_on) {
  const auto bytes_from = [&](Device place) {
    const Array result = result_on(place);
    EXPECT_EQ(result.device(), place);
    const Array copy = Array::copy_of(result, Device::cpu());
    return std::string(static_cast<const char*>(copy.data()),
                       static_cast<std::size_t>(copy.size()) * size_of(copy.dtype()));
  };
  EXPECT_EQ(bytes_from(device()), bytes_from(Device::cpu()));
}

void expect_kernel(const char* kernel, Stat stat, DType dtype, const Dims& shape, const Axes& axes,
                   bool is_transposed = false) {
  expect_the_cpus_bits([&](Device place) {
    const Array values = random_array(shape, dtype, place);
    const View input = is_transposed ? values.transposed() : View(values);
    if (place != Device::cpu()) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, kernel, explain(stat, input, {.axes = axes}));
    }
    return compute(stat, input, {.axes = axes});
  });
}

TEST(Patterns, Rows) {
  expect_kernel("kernel: rows", Stat::var, DType::float16, {2, 70'000}, {1});
  expect_kernel("kernel: rows", Stat::argmax, DType::bfloat16, {2, 70'001}, {1});
}

TEST(Patterns, MapsAndRowOperations) {
  expect_the_cpus_bits([](Device place) {
    const Expr x = random_array({1003}, DType::float32, place);
    return (sin(x * 1e9) + erf(x) + tanh(x) + sigmoid(x) + expm1(x) + pow(abs(x), log1p(x)))
        .compute();
  });
  expect_the_cpus_bits(
      [](Device place) { return softmax(random_array({3, 9'001}, DType::bfloat16, place)); });
  expect_the_cpus_bits(
      [](Device place) { return layer_norm(random_array({3, 1024}, DType::float16, place)); });
}

TEST(Patterns, ScansAndWindows) {
  expect_the_cpus_bits(
      [](Device place) { return cumulative_sum(random_array({40'001}, DType::bfloat16, place)); });
  expect_the_cpus_bits([](Device place) {
    return rolling(Stat::mean, random_array({300, 20}, DType::float32, place), {30}, {.axes = {0}});
  });
}

TEST(Patterns, Columns) {
  expect_kernel("kernel: columns", Stat::sum, DType::bfloat16, {1000, 512}, {0});
}

TEST(Patterns, Slabs) {
  expect_kernel("of rows", Stat::max, DType::float16, {700, 49}, {1});
  expect_kernel("of columns", Stat::std, DType::float32, {9000, 15}, {0});
  expect_kernel("of runs", Stat::mean, DType::bfloat16, {5000, 3, 7}, {0, 2});
  expect_kernel("of pixels", Stat::argmax, DType::uint8, {90'001, 3}, {0});
}

TEST(Patterns, Transposed) {
  expect_kernel("kernel: transposed", Stat::sum, DType::float16, {501, 700}, {0, 1}, true);
}

TEST(Patterns, Empty) { expect_kernel("kernel: empty", Stat::sum, DType::float16, {9, 0}, {1}); }

TEST(Patterns, RunsOfKeysAndSegments) {
  std::vector<int> keys;
  for (int length = 1; length < 50'000; length *= 3) keys.insert(keys.end(), length, length);
  expect_the_cpus_bits([&](Device place) {
    const Array input = random_array({keys.size()}, DType::bfloat16, place);
    const Array keys_there = Array::copy_of(View(keys.data(), {keys.size()}), place);
    return reduce_runs(Stat::logsumexp, input, keys_there, {.axes = {0}}).results;
  });
}

TEST(Patterns, Groups) {
  expect_the_cpus_bits([](Device place) {
    return group_reduce(Stat::sum, random_array({5000}, DType::float16, place),
                        random_array({5000}, DType::uint8, place), 300);
  });
}

TEST(Patterns, MatrixProducts) {
  for (const int rows : {5, 4300}) {  // by slices, and by panels
    expect_the_cpus_bits([&](Device place) {
      return matmul(random_array({rows, 40}, DType::float16, place),
                    random_array({40, 30}, DType::float16, place));
    });
  }
}

TEST(Patterns, SubtreesAndChains) {
  expect_the_cpus_bits([](Device place) {
    Accumulator accumulator(Stat::sum, {.axes = {0}});
    const Array chunk = random_array({37, 5}, DType::float16, place);
    for (int i = 0; i < 2; ++i) accumulator.update(chunk);
    return accumulator.result();
  });
}

TEST(Patterns, ATracedJoin) {
  expect_the_cpus_bits([](Device place) {
    const Array input = random_array({100, 300}, DType::float64, place);
    const auto join = [](const Expr& a, const Expr& b) { return sqrt(abs(a)) % 0.3 + b / 3; };
    return reduce(input, join, {.axes = {0}});
  });
}

}  // namespace
}  // namespace axfold::test
