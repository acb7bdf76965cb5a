// Dot and matrix products.
#include <bit>
#include <complex>
#include <tuple>

#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/expect.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): the order's own definition
template <class T>
T tree_dot(const T* a, const T* b, std::size_t length) {
  if (length <= 1) return length == 0 ? 0 : a[0] * b[0];
  const std::size_t half = std::bit_floor(length - 1);
  return tree_dot(a, b, half) + tree_dot(a + half, b + half, length - half);
}

// A factor's batches have length 1 where it is broadcast.
struct Product {
  DType dtype;
  Layout a;    // batches, rows, length
  Layout b;    // batches, length, columns
  Layout out;  // batches, rows, columns
  Data data = {};
  int threads = 0;
};

template <class T>
void multiply_by_definition(const Product& product, Tensor& a, Tensor& b, Tensor& out) {
  const auto size = [](std::int64_t length) { return static_cast<std::size_t>(length); };
  const std::size_t rows = size(product.a.shape[1]);
  const std::size_t length = size(product.a.shape[2]);
  const std::size_t columns = size(product.b.shape[2]);
  std::vector<T> left;
  for (const std::byte* element : a.elements())
    left.push_back(static_cast<T>(load(product.dtype, element).re));
  std::vector<T> right(size(b.view().size()));  // transposed
  std::size_t i = 0;
  for (const std::byte* element : b.elements()) {
    right[(i / columns / length * columns + i % columns) * length + i / columns % length] =
        static_cast<T>(load(product.dtype, element).re);
    ++i;
  }
  i = 0;
  for (std::byte* element : out.elements()) {
    const std::size_t batch = i / columns / rows;
    const std::size_t row = batch % size(product.a.shape[0]) * rows + i / columns % rows;
    const std::size_t column = batch % size(product.b.shape[0]) * columns + i % columns;
    store(product.dtype,
          {tree_dot(left.data() + row * length, right.data() + column * length, length)}, element);
    ++i;
  }
}

// Returns what the plan said.
std::string check_product(const Product& product, Random& random, Hash* hash = nullptr) {
  Tensor a = Tensor::input(product.dtype, product.a);
  Tensor b = Tensor::input(product.dtype, product.b);
  fill(a, product.data, product.a.shape[2], random);
  fill(b, {product.data.values}, product.a.shape[2], random);
  Tensor expected = Tensor::output(product.dtype, product.out);
  Tensor found = expected;
  product.dtype == DType::float64 ? multiply_by_definition<double>(product, a, b, expected)
                                  : multiply_by_definition<float>(product, a, b, expected);

  const Array left = a.copy_to(device());
  const Array right = b.copy_to(device());
  const Array out = found.copy_to(device());
  const MatmulPlan plan(left, right, {.out = out, .threads = product.threads});
  plan.run(left, right, out);
  found.copy_from(out);
  EXPECT_EQ(difference(found, expected), "")
      << product.dtype << ' ' << product.a << " by " << product.b << " into " << product.out << '\n'
      << plan.explain();
  if (hash != nullptr) hash->add(out);
  return plan.explain();
}

AXFOLD_SWEEP_SUITE(MatrixProducts);

TEST_P(MatrixProducts, HaveTheBitsOfTheirDefinition) {
  for (const std::size_t seed : share_of_indices(20'000, {200, 64, 3})) {
    Random random(Random(~base_seed()).bits() + seed);
    std::vector<std::int64_t> lengths{
        random.below(20), 1 + random.below(80),
        1 + random.below(random.one_in(8) ? Budget{2100, 2100, 300}.here() : 300)};
    random.shuffle(lengths);
    const auto [rows, length, columns] = std::array{lengths[0], lengths[1], lengths[2]};
    const std::int64_t batches = 1 + random.below(3);
    const int broadcast = random.pick({0, 1, 2, 2});
    const auto layout = [&](const Dims& shape, bool may_repeat) {
      if (random.one_in(3)) return Layout{shape, {shape[1] * shape[2], 1, shape[1]}};
      return random.one_in(2) ? Layout{shape} : random_layout(shape, may_repeat, random);
    };
    check_product({random.pick({DType::float32, DType::float64, DType::float16, DType::bfloat16}),
                   layout({broadcast == 0 ? 1 : batches, rows, length}, true),
                   layout({broadcast == 1 ? 1 : batches, length, columns}, true),
                   layout({batches, rows, columns}, false),
                   {random.pick({Values::rough, Values::rough, Values::zeros, Values::tiny}),
                    random.one_in(4)},
                   random.pick({0, 1, 3})},
                  random);
  }
}

TEST_P(MatrixProducts, OfOneRowHaveThemToo) {
  for (const std::size_t seed : share_of_indices(4000, {100, 32, 2})) {
    Random random(Random(base_seed()).bits() + seed);
    const std::int64_t batches = 1 + random.below(3);
    const bool is_wide = random.one_in(8) && device() == Device::cpu();
    const std::int64_t length = 32 + random.below(is_wide ? 40 : random.pick({8, 96, 1500}));
    const std::int64_t columns = 32 + random.below(is_wide ? 5000 : 200);
    const Dims shape{batches, length, columns};
    const bool is_transposed =
        length <= 128 ? random.one_in(2) : device() == Device::cpu() && random.one_in(2);
    const std::string plan = check_product(
        {random.pick({DType::float32, DType::float64, DType::float16, DType::bfloat16}),
         {{batches, 1, length}},
         is_transposed ? Layout{shape, {length * columns, 1, length}} : Layout{shape},
         random_layout({batches, 1, columns}, false, random),
         {random.pick({Values::rough, Values::rough, Values::zeros}), random.one_in(4)},
         random.pick({1, 2})},
        random);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, device() == Device::cpu() ? "matvec" : "by slices",
                        plan);
  }
}

// A GPU's threads take two rows each of the first, and three of the second.
TEST(Products, OfFewRowsHaveThemInLowerTiles) {
  Random random(base_seed());
  for (const auto& [dtype, rows, shape] : {std::tuple{DType::float64, 31, "}, 2, 16, 16, 1,"},
                                           std::tuple{DType::float32, 45, "}, 3, 16, 16, 1,"}}) {
    const std::string plan = check_product(
        {dtype, {{1, rows, 37}}, {{1, 37, 8191}}, {{1, rows, 8191}}, {Values::rough}}, random);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, on_cpu() ? "matmul" : shape, plan);
  }
}

AXFOLD_SWEEP_SUITE(GoldenProducts);

// If one fails, results have changed: mend the code, not the table.
TEST_P(GoldenProducts, HaveTheirHashes) {
  const auto of = [](DType dtype, std::int64_t rows, std::int64_t length, std::int64_t columns) {
    return Product{dtype, {{2, rows, length}}, {{1, length, columns}}, {{2, rows, columns}}};
  };
  const std::vector<std::pair<Product, std::uint32_t>> cases{
      {of(DType::float32, 35, 531, 70), 0x2FBAD9FC},
      {of(DType::bfloat16, 4, 77, 130), 0x35E666BA},
      {of(DType::float64, 17, 300, 40), 0x5CFF4D49}};
  for (const auto& [product, expected] : share_of(cases, {kEvery, kEvery, 2})) {
    Random random(0);
    Hash hash;
    EXPECT_NE(check_product(product, random, &hash).find("kernel: matmul"), std::string::npos);
    EXPECT_EQ(hash.value(), expected) << product.dtype;
  }
}

TEST(Products, TakeVectorsAndOtherTypes) {
  const Array table = to_device<int>({1, 2, 3, 4, 5, 6}, {2, 3});
  const Array three = to_device<int>({100, 10, 1});
  EXPECT_TRUE(holds<int>(matmul(table, three), {123, 456}));
  EXPECT_TRUE(holds<int>(matmul(to_device<int>({10, 1}), table), {14, 25, 36}));
  EXPECT_TRUE(holds<int>(vecdot(table, table, 0), {17, 29, 45}));
  const Array bytes = to_device<std::int8_t>({100, 100});
  const Array out({}, DType::int32, device());
  MatmulPlan(bytes, bytes, {.dtype = DType::int32}).run(bytes, bytes, out);
  EXPECT_TRUE(holds<int>(out, {20000}));
  const Array z = to_device<std::complex<float>>({{0, 2}});
  EXPECT_TRUE(holds<std::complex<float>>(vecdot(z, z), {{4, 0}}));
  EXPECT_TRUE(holds<std::complex<float>>(matmul(z, z), {{-4, 0}}));
}

TEST(Products, AsExpressionsKeepTheirInitialValue) {
  const Array a = to_device(std::vector<float>(48, 2), {16, 3, 1});
  const Array b = to_device(std::vector<float>(96, 5), {3, 32});
  const Options options{.axes = {1}, .initial = 7};
  EXPECT_NE(Plan(Stat::sum, lazy(a) * b, options).explain().find("matmul"), std::string::npos);
  EXPECT_TRUE(holds<float>(sum(lazy(a) * b, options), std::vector<float>(512, 37)));
  const Array row = to_device(std::vector<float>(3, 2), {1, 3, 1});
  EXPECT_TRUE(holds<float>(sum(lazy(row) * b, options), std::vector<float>(32, 37)));
}

TEST(HostProducts, RefuseLengthsThatWouldOnlyBroadcast) {
  const std::vector<float> three(3);
  const View column(three.data(), {3, 1});
  EXPECT_ERROR(value, "matmul: the factors have shapes (3, 1) and (3, 1)", matmul(column, column));
  EXPECT_ERROR(value, "matmul: the factors have shapes () and",
               matmul(View(three.data(), {}), three));
  EXPECT_ERROR(value, "vecdot: the factors have shapes (3, 1) and (3,)", vecdot(column, three));
  EXPECT_ERROR(axis, "vecdot: axis 0 is given for shapes", vecdot(column, three, 0));
}

}  // namespace
}  // namespace axfold::test
