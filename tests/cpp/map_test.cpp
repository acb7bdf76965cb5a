// Expr::compute, and expressions as `where` and `weights`.
#include <algorithm>

#include "axfold/axfold.hpp"
#include "support/data.hpp"
#include "support/expect.hpp"
#include "support/hash.hpp"
#include "support/layouts.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

Dims any_shape(Random& random) {
  Dims shape;
  std::int64_t room = 1 << random.between(2, 16);
  for (int rank = random.between(0, 4); rank > 0; --rank) {
    std::int64_t size =
        1 +
        random.below(rank == 1 ? room : std::min<std::int64_t>(room, 1 << random.between(1, 8)));
    if (size > 16 && random.one_in(2)) size &= -16;
    shape.push_back(size);
    room = std::max<std::int64_t>(room / size, 1);
  }
  if (random.one_in(2)) std::ranges::reverse(shape);
  return shape;
}

Dims with_some_ones(Dims shape, Random& random) {
  for (std::int64_t& size : shape) size = random.one_in(3) ? 1 : size;
  return shape;
}

AXFOLD_SWEEP_SUITE(Maps);

// Choosing between two arrays moves each type's values unchanged, and shows any wrong address.
TEST_P(Maps, WriteEachElementInAnyLayout) {
  for (const std::size_t number : share_of_indices(1 << 12, {600, 160, 12})) {
    Random random(base_seed() << 32 | number);
    const Dims shape = any_shape(random);
    const DType dtype = random.one_in(3) ? DType::float32 : random.pick(kAllDTypes);
    const DType result = is_float8(dtype) ? DType::float32 : dtype;
    Tensor a = Tensor::input(dtype, any_layout(shape, dtype, random));
    Tensor b = Tensor::input(dtype, any_layout(with_some_ones(shape, random), dtype, random));
    Tensor flags = Tensor::input(DType::boolean,
                                 any_layout(with_some_ones(shape, random), DType::boolean, random));
    fill(a, {Values::rough, true}, 8, random);
    fill(b, {Values::tiny}, 8, random);
    fill(flags, {}, 8, random);

    std::vector<Number> expected = broadcast_numbers(a.view(), shape);
    const std::vector<Number> others = broadcast_numbers(b.view(), shape);
    const std::vector<Number> truths = broadcast_numbers(flags.view(), shape);
    const Array first = a.copy_to(device());
    Expr keeps = flags.copy_to(device());
    const bool counts = !shape.empty() && random.one_in(3);
    if (counts) keeps = keeps || index(first, -1) % 3 == 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const bool is_third =
          counts && static_cast<std::int64_t>(i) % shape[shape.size() - 1] % 3 == 0;
      if (truths[i].re == 0 && !is_third) expected[i] = others[i];
    }

    const Layout out_layout = any_layout(shape, result, random);
    const bool is_in_place = result == dtype && random.one_in(4);
    const Tensor out = is_in_place ? a : Tensor::output(result, out_layout);
    const Array written = is_in_place ? first : out.copy_to(device());
    const Expr values = where(keeps, first, b.copy_to(device()));
    const MapPlan plan(values, {.out = written});
    plan.run(values, written);
    EXPECT_TRUE(has_only(written, out, expected)) << "case " << number << '\n' << plan.explain();
  }
}

TEST(HostMaps, StreamLargeResultsAtAnyAddress) {
  constexpr std::int64_t kCount = (17 << 19) + 5;
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    const Array memory({kCount + 3}, dtype);
    const View out = restrided(memory, {kCount}, {1}, 3);
    const Expr values = cast(index(out, 0) % 251, dtype);
    values.compute({.out = out});
    EXPECT_TRUE(all(values == out).item<bool>()) << dtype;
  }
}

TEST(HostMaps, RefuseBadOutputsBeforeWriting) {
  std::vector<float> values{1, 2, 3, 4};
  const View x(values.data(), {2, 2});
  const Expr twice = lazy(x) * 2;
  EXPECT_ERROR(value, "compute: out overlaps an input", twice.compute({.out = x.transposed()}));
  EXPECT_ERROR(value, "compute: out overlaps an input",
               (twice + View(values.data(), {2})).compute({.out = x}));
  EXPECT_ERROR(value, "compute: out has shape (4,)", twice.compute({.out = values}));
  EXPECT_ERROR(type, "compute: out has type float16",
               twice.compute({.out = Array({2, 2}, DType::float16)}));
  EXPECT_ERROR(value, "compute: out is read-only",
               twice.compute({.out = View(std::as_const(values).data(), {2, 2})}));
  EXPECT_ERROR(value, "compute: out is float32 (2, 2) with byte strides (4, 8)",
               MapPlan(twice).run(twice, Array({2, 2}, DType::float32).transposed()));
  EXPECT_EQ(values, (std::vector<float>{1, 2, 3, 4}));
}

AXFOLD_SWEEP_SUITE(ComputedOptions);

TEST_P(ComputedOptions, GiveTheBitsOfTheirValues) {
  for (const std::size_t number : share_of_indices(1 << 12, {300, 48, 2})) {
    Random random(base_seed() << 32 | number);
    Dims shape = any_shape(random);
    if (shape.empty()) shape = {7};
    const auto array = [&](DType dtype, const Dims& lengths, Values kind) {
      Tensor tensor = Tensor::input(dtype, any_layout(lengths, dtype, random));
      fill(tensor, {kind}, 8, random);
      return tensor.copy_to(device());
    };
    const DType dtype = random.pick({DType::uint8, DType::int64, DType::bfloat16, DType::float32,
                                     DType::float64, DType::complex64});
    const Array x = array(dtype, shape, Values::rough);
    const Expr other = array(random.pick({DType::int16, DType::float32}),
                             with_some_ones(shape, random), Values::ties);
    const Expr keep = random.one_in(2) ? other > 0 : real(x) > other;
    const Expr weights = abs(other);

    const int axis = random.between(0, shape.size() - 1);
    Options computed{.axes = {axis}};
    if (random.one_in(3)) computed.axes = Axes::all();
    if (!computed.axes.is_all() && random.one_in(3))
      computed.offsets = to_device<std::int64_t>({0, shape[axis] / 3, shape[axis]});
    Options stored = computed;
    const int forms = random.between(0, 3);
    if (forms != 0) stored.where = computed.where = keep.compute();
    if (forms != 1) stored.weights = computed.weights = weights.compute();
    if (forms == 1 || forms == 2) computed.where = keep;
    if (forms != 1) computed.weights = weights;
    const Stat stat =
        forms == 1 ? random.pick({Stat::sum, Stat::count}) : random.pick({Stat::mean, Stat::var});
    const std::uint32_t expected = Hash().add(compute(stat, x, stored)).value();
    EXPECT_EQ(Hash().add(compute(stat, x, computed)).value(), expected)
        << "case " << number << '\n'
        << explain(stat, x, computed);
    if (computed.offsets) continue;
    Accumulator accumulator(stat, {.axes = computed.axes});
    accumulator.update(x, {.where = computed.where, .weights = computed.weights});
    EXPECT_EQ(Hash().add(accumulator.result()).value(), expected) << "case " << number;
  }
}

TEST(HostComputedOptions, ComeWithEachRunOfAPlan) {
  const std::vector<float> x{1, 2, 4};
  const Array total({}, DType::float32);
  const Plan plan(Stat::sum, x, {.where = lazy(x) > 0});
  plan.run(x, total, {.where = lazy(x) > 1});
  EXPECT_EQ(total.item<float>(), 6);
  EXPECT_ERROR(value, "sum: where is an expression, which a plan does not keep",
               plan.run(x, total));
  EXPECT_ERROR(value, "sum: the expression has other operations",
               plan.run(x, total, {.where = lazy(x) == 1}));
  EXPECT_ERROR(type, "sum: where has type float32", sum(x, {.where = lazy(x) * 2}));
  EXPECT_ERROR(value, "mean: weights has shape (3,)",
               mean(View(x.data(), {1}), {.weights = lazy(x) * 2}));
}

}  // namespace
}  // namespace axfold::test
