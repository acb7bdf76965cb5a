// Expressions and joins through each kind of kernel.
#include <cmath>

#include "support.hpp"
#include "support/expect.hpp"
#include "support/random.hpp"

namespace axfold::test {
namespace {

template <class T>
std::vector<T> random_values(std::int64_t count, std::uint64_t seed) {
  Random random(seed + base_seed());
  std::vector<T> values;
  for (std::int64_t i = 0; i < count; ++i) {
    values.push_back(
        static_cast<T>(std::is_integral_v<T> ? 10 * random.fraction() : 4 * random.fraction() - 1));
  }
  return values;
}

// The middle axis is the reduced one.
struct Geometry {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  const char* kernel;  // on a GPU

  [[nodiscard]] Dims shape() const { return {outer, length, inner}; }
  [[nodiscard]] std::int64_t size() const { return outer * length * inner; }
};

std::vector<Geometry> geometries(Budget budget) {
  return sample<Geometry>({{1, 1000000, 1, "rows"},
                           {301, 37, 3, "slab"},
                           {3, 333, 70, "columns"},
                           {5000, 3, 1, "slab"},
                           {900, 37, 1, "slab"},
                           {700, 64, 1, "slab"},
                           {2, 40001, 2, "slab"},
                           {7, 1027, 1, "rows"},
                           {2, 5, 4099, "columns"},
                           {1, 1, 1, "slab"}},
                          budget);
}

// Appends the right number's digits to the left one's, modulo 2^64.
Exprs append_digits(const Exprs& left, const Exprs& right) {
  return {left[0] * right[1] + right[0], left[1] * right[1]};
}

// With an odd base no digit is ever multiplied away, so each one's place matters.
TEST(Reduce, JoinsInOrderWithIndicesAndBroadcastInputs) {
  for (const Geometry& geometry : geometries({10, 8, 3})) {
    const auto [outer, length, inner, kernel] = geometry;
    SCOPED_TRACE(testing::Message() << geometry.shape());
    const auto digits = random_values<std::uint32_t>(geometry.size(), 1);
    const auto per_position = random_values<std::uint32_t>(length, 2);
    const auto per_sequence = random_values<std::uint8_t>(outer * inner, 3);
    const Expr x = lazy(to_device(digits, geometry.shape()));
    const Expr digit = lazy(to_device(per_position, {length, 1})) * x +
                       to_device(per_sequence, {outer, 1, inner}) + index(x, 0) +
                       (index(x, 1) ^ index(x, 2));
    const Exprs operands{cast(digit, DType::uint64), lazy(std::uint64_t{11})};
    const ReduceOptions options{.axes = {1}, .initial = {7, 1}};

    std::vector<std::uint64_t> expected;
    for (std::int64_t i = 0; i < outer; ++i) {
      for (std::int64_t k = 0; k < inner; ++k) {
        std::uint64_t number = 7;
        for (std::int64_t j = 0; j < length; ++j) {
          number = number * 11 +
                   std::uint64_t{per_position[j]} * digits[(i * length + j) * inner + k] +
                   per_sequence[i * inner + k] + i + (j ^ k);
        }
        expected.push_back(number);
      }
    }
    EXPECT_TRUE(holds(reduce(operands, append_digits, options)[0], expected));
    if (!on_cpu()) {
      const std::string plan =
          ReducePlan(operands, Join(operands, append_digits), options).explain();
      const std::string start = std::string("kernel: ") + kernel + ", ";
      ASSERT_NE(plan.find(start), std::string::npos) << plan;
      EXPECT_GE(std::stoi(plan.substr(plan.find(start) + start.size())), 16) << "bytes a load";
    }
  }
}

TEST(Reduce, DecimalDigitsGiveTheSerialFold) {
  if (on_emulator()) GTEST_SKIP() << "the test above has its kernel";
  const auto digits = random_values<std::uint64_t>(1000000, 4);
  std::uint64_t number = 0;
  for (const std::uint64_t digit : digits) number = number * 10 + digit;
  const auto results = reduce({to_device(digits), lazy(std::uint64_t{10})}, append_digits);
  EXPECT_EQ(results[0].item<std::uint64_t>(), number);
  EXPECT_EQ(results[1].item<std::uint64_t>(), 0U);
}

Exprs keep_largest(const Exprs& left, const Exprs& right) {
  const Expr stays = left[0] >= right[0] || isnan(left[0]);
  return {where(stays, left[0], right[0]), where(stays, left[1], right[1])};
}

TEST(Reduce, ArgmaxOfTwoOperandsIsTheBuiltInOne) {
  for (const Geometry& geometry : geometries({10, 4, 1})) {
    SCOPED_TRACE(testing::Message() << geometry.shape());
    std::vector<float16> values;
    for (const float value : random_values<float>(geometry.size(), 5)) values.emplace_back(value);
    if (geometry.outer > 1) values[values.size() / 2] = float16(std::nanf(""));
    const View host(values.data(), geometry.shape());
    const Array x = Array::copy_of(host, device());

    const auto results = reduce({x, index(x, 1)}, keep_largest, {.axes = {1}, .keepdims = true});
    EXPECT_EQ(results[0].shape(), Dims(geometry.outer, 1, geometry.inner));
    EXPECT_EQ(bytes_of(results[0]), bytes_of(max(host, {.axes = {1}})));
    EXPECT_EQ(bytes_of(results[1]), bytes_of(argmax(host, {.axes = {1}})));

    // An index may be held narrowly, but its initial value is whole.
    constexpr std::int64_t kFar = -(std::int64_t{1} << 40);
    const auto beaten =
        reduce({x, index(x, 1)}, keep_largest, {.axes = {1}, .initial = {std::nanf(""), kFar}});
    EXPECT_TRUE(holds(beaten[1], std::vector(static_cast<std::size_t>(results[1].size()), kFar)));
  }
}

TEST(Reduce, APlanTakesNewArraysScalarsAndInitialValues) {
  const auto operands_of = [](const Array& array, int limit) {
    const Expr x = lazy(array);
    return Exprs{x, x > limit};
  };
  const auto join_with = [](const Exprs& operands, int cap) {
    return Join(operands, [&](const Exprs& left, const Exprs& right) {
      return Exprs{minimum(left[0] + right[0], cap), left[1] || right[1]};
    });
  };
  const Exprs first = operands_of(to_device<std::int16_t>({1, 2, 3, 4, 5}), 9);
  const Array total = to_device<std::int16_t>({100}, {});
  const Array seen = to_device<std::uint8_t>({0}, {});
  const std::vector<View> outs{total,
                               View::from_bytes(seen.mutable_data(), DType::boolean, {}, device())};
  const ReducePlan plan(first, join_with(first, 1000), {.initial = {outs[0], outs[1]}});

  plan.run(first, join_with(first, 1000), outs);
  EXPECT_EQ(total.item<std::int16_t>(), 115);
  EXPECT_EQ(seen.item<std::uint8_t>(), 0);

  const Exprs second = operands_of(to_device<std::int16_t>({5, 5, 8, 5, 5}), 7);
  plan.run(second, join_with(second, 130), outs);
  EXPECT_EQ(total.item<std::int16_t>(), 130);
  EXPECT_EQ(seen.item<std::uint8_t>(), 1);

  plan.run(second, join_with(second, 1000), outs,
           {.initial = {to_device<std::int16_t>({-8}, {}), outs[1]}});
  EXPECT_EQ(total.item<std::int16_t>(), 20);
}

TEST(Reduce, TakesTheMostOperandsOfTheWidestType) {
  for (const Geometry& geometry :
       sample<Geometry>({{2, 9001, 1, ""}, {1, 700, 9, ""}}, {2, 1, 0})) {
    std::vector<Array> arrays;
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
      const auto parts = random_values<double>(2 * geometry.size(), seed);
      arrays.push_back(Array::copy_of(
          View::from_bytes(parts.data(), DType::complex128, geometry.shape()), device()));
    }
    const auto add = [](const Exprs& left, const Exprs& right) {
      Exprs sums;
      for (std::size_t i = 0; i < left.size(); ++i) sums.push_back(left[i] + right[i]);
      return sums;
    };
    const auto sums = reduce(Exprs(arrays.begin(), arrays.end()), add, {.axes = {1}});
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      EXPECT_EQ(bytes_of(sums[i]),
                bytes_of(sum(Array::copy_of(arrays[i], Device::cpu()), {.axes = {1}})));
    }
  }
}

TEST(HostExpr, OneOperandTakesAGenericLambda) {
  const std::array bits{1, 3, 12};
  const View x(bits.data(), {3});
  // NOLINTBEGIN(performance-unnecessary-value-param): as the manual writes it
  EXPECT_TRUE(holds<int>(reduce(x, [](auto a, auto b) { return a ^ b; }), {14}));
  EXPECT_TRUE(holds<int>(reduce(lazy(x), [](auto a, auto b) { return a ^ b; }), {14}));
  // NOLINTEND(performance-unnecessary-value-param)
  EXPECT_TRUE(holds<int>(reduce({x}, [](auto a, auto b) { return a[0] ^ b[0]; })[0], {14}));
}

TEST(Reduce, AnEmptySequenceGivesTheInitialValue) {
  const Array nothing({2, 0}, DType::float32, device());
  const auto add = [](const Expr& a, const Expr& b) { return a + b; };
  EXPECT_TRUE(holds<float>(reduce(nothing, add, {.axes = {1}, .initial = {2.5}}), {2.5, 2.5}));
  EXPECT_EQ(reduce(nothing, add, {.axes = {0}}).shape(), Dims(0));
  EXPECT_ERROR(value, "reduce: the reduced axes have 0 elements", reduce(nothing, add));
}

// The arrays that fused statistics are compared with are computed by plain loops.
TEST(Fusion, StatisticsHaveTheBitsOfTheMaterialisedArray) {
  for (const Geometry& geometry : geometries({10, 4, 1})) {
    SCOPED_TRACE(testing::Message() << geometry.shape());
    const auto a = random_values<float>(geometry.size(), 6);
    const auto b = random_values<float>(geometry.size(), 7);
    const auto scale = random_values<float>(geometry.length, 8);
    std::vector<float> values;
    for (std::size_t i = 0; i < a.size(); ++i) {
      values.push_back((a[i] - b[i]) * (a[i] - b[i]) * scale[i / geometry.inner % scale.size()] +
                       0.1F);
    }
    const Expr fused =
        lazy(to_device(scale, {geometry.length, 1})) *
            pow(lazy(to_device(a, geometry.shape())) - to_device(b, geometry.shape()), 2) +
        0.1;

    const std::vector<Request> requests{Stat::sum, Stat::argmin, Stat::var};
    const auto actual = stats(fused, requests, {.axes = {1}});
    const auto expected = stats(View(values.data(), geometry.shape()), requests, {.axes = {1}});
    for (std::size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(bytes_of(actual[i]), bytes_of(expected[i])) << name_of(requests[i].stat);
    }
  }
}

TEST(Fusion, TakesWeightsAMaskAndSkipnaOverTransposedInputs) {
  const Dims shape{45, 130};
  const auto a = random_values<float>(shape[0] * shape[1], 9);
  const auto b = random_values<std::int8_t>(shape[0] * shape[1], 10);
  const auto weights = random_values<std::uint8_t>(130, 11);
  const auto mask = random_values<std::uint8_t>(45, 12);
  std::vector<float> values;
  for (std::size_t i = 0; i < a.size(); ++i)
    values.push_back(std::sqrt(a[i % 130 * 45 + i / 130]) * static_cast<float>(b[i]));

  const auto mean_of = [&](const auto& input, Device where) {
    const Array w = Array::copy_of(View(weights.data(), {1, 130}), where);
    const Array m = Array::copy_of(View::from_bytes(mask.data(), DType::boolean, {45, 1}), where);
    return bytes_of(nanmean(input, {.where = m, .weights = w}));
  };
  const Expr fused = sqrt(to_device(a, {130, 45}).transposed()) * to_device(b, shape);
  EXPECT_EQ(mean_of(fused, device()), mean_of(View(values.data(), shape), Device::cpu()));
}

TEST(Fusion, APlanTakesNewAddressesAndScalarsAndEarlierResults) {
  const auto distance = [](const Array& x, const Array& centre, double scale) {
    return abs(lazy(x) - centre) * scale;
  };
  const Array x = to_device<float>({1, 2, 3, 6});
  const Array out = to_device<float>({0}, {});
  const Plan plan(Stat::sum, distance(x, to_device<float>({2}, {}), 1));
  plan.run(distance(to_device<float>({0, 0, 0, 5}), to_device<float>({1}, {}), 3), out);
  EXPECT_EQ(out.item<float>(), 21);

  const Array next = to_device<float>({0}, {});
  plan.run(distance(x, out, 0.5), next);
  EXPECT_EQ(next.item<float>(), 36);
}

}  // namespace
}  // namespace axfold::test
