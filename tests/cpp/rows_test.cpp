// The row operations, against their definitions in plain scalar code.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "axfold/axfold.hpp"
#include "axfold/detail/core/exp_log.hpp"
#include "support/data.hpp"
#include "support/expect.hpp"
#include "support/hash.hpp"
#include "support/layouts.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

constexpr std::array kRowOperations{RowOperation::softmax, RowOperation::log_softmax,
                                    RowOperation::layer_norm, RowOperation::rms_norm};
constexpr std::array kRowTypes{DType::float8_e4m3fn, DType::float16, DType::bfloat16,
                               DType::float32, DType::float64};

bool is_norm(RowOperation operation) { return operation >= RowOperation::layer_norm; }

template <class T, class Term>
T tree_sum_of(const std::vector<T>& x, const Term& term) {
  std::vector<T> level(x.size());
  std::ranges::transform(x, level.begin(), term);
  for (std::size_t count = level.size(); count > 1; count = (count + 1) / 2) {
    for (std::size_t i = 0; i < count; i += 2)
      level[i / 2] = i + 1 < count ? level[i] + level[i + 1] : level[i];
  }
  return level[0];
}

template <class T>
void define_row(RowOperation operation, std::vector<T>& x, T eps) {
  const auto same = [](T each) { return each; };
  const auto square = [](T each) { return each * each; };
  const auto length = static_cast<T>(x.size());
  T largest = -std::numeric_limits<T>::infinity();
  for (const T each : x) largest = std::max(largest, is_norm(operation) ? std::abs(each) : each);
  if (!is_norm(operation)) {
    for (T& each : x) each -= largest;
    if (operation == RowOperation::softmax) {
      for (T& each : x) each = detail::exp(each);
      const T share = 1 / tree_sum_of(x, same);
      for (T& each : x) each *= share;
    } else {
      const T others = tree_sum_of(x, [](T each) { return each == 0 ? 0 : detail::exp(each); });
      const T total = detail::log1p(others + static_cast<T>(std::ranges::count(x, 0) - 1));
      for (T& each : x) each -= total;
    }
    return;
  }
  if (largest > 0x1p40 || (largest < 0x1p-20 && largest > 0)) {
    const T least = std::numeric_limits<T>::min();
    const int power =
        -std::ilogb(std::clamp(std::max(largest, std::sqrt(eps) * T{0x1p-40}), least, 1 / least));
    for (T& each : x) each = std::ldexp(each, power);
    if (eps > 0 && power != 0) eps = std::max(std::ldexp(std::ldexp(eps, power), power), least);
  }
  T offset = 0;
  if (operation == RowOperation::layer_norm) {
    const T mean = tree_sum_of(x, same) / length;
    for (T& each : x) each -= mean;
    offset = tree_sum_of(x, same) / length;
  }
  const T variance = std::max(tree_sum_of(x, square) / length - offset * offset, T{0});
  for (T& each : x) each = (each - offset) * (1 / std::sqrt(variance + eps));
}

// The views are on the CPU, and a weight or a bias has the input's rank.
template <class T>
std::vector<Number> defined_rows(RowOperation operation, const View& input,
                                 const RowOptions& options) {
  const Dims& shape = input.shape();
  // Elements by their row-major number, with a row's side by side.
  std::array<Dims, 2> lengths;
  std::array<Dims, 2> steps;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::size_t is_along = std::ranges::count(options.axes.list(), axis) > 0 ? 1 : 0;
    lengths[is_along].push_back(shape[axis]);
    steps[is_along].push_back(
        std::accumulate(shape.begin() + axis + 1, shape.end(), std::int64_t{1}, std::multiplies()));
  }
  std::vector<Number> numbers = broadcast_numbers(input, shape);
  const auto optional = [&](const View* view) {
    return view == nullptr ? std::vector<Number>() : broadcast_numbers(*view, shape);
  };
  const auto keep = optional(options.where ? options.where->view() : nullptr);
  const auto weight = optional(options.weight ? &*options.weight : nullptr);
  const auto bias = optional(options.bias ? &*options.bias : nullptr);
  const T infinity = std::numeric_limits<T>::infinity();
  const std::vector<std::int64_t> positions = offsets_of(lengths[1], steps[1]);
  for (const std::int64_t first : offsets_of(lengths[0], steps[0])) {
    const auto at = [&](std::size_t i) { return static_cast<std::size_t>(first + positions[i]); };
    const auto is_kept = [&](std::size_t i) { return keep.empty() || keep[at(i)].re != 0; };
    std::vector<T> row(positions.size());
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = is_kept(i) ? static_cast<T>(numbers[at(i)].re) : -infinity;
    define_row(
        operation, row,
        static_cast<T>(options.eps.value_or(operation == RowOperation::layer_norm ? 1e-5 : 1e-6)));
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!weight.empty()) row[i] *= static_cast<T>(weight[at(i)].re);
      if (!bias.empty()) row[i] += static_cast<T>(bias[at(i)].re);
      numbers[at(i)] = {is_kept(i) ? row[i] : (operation == RowOperation::softmax ? 0 : -infinity)};
    }
  }
  return numbers;
}

struct RowCase {
  RowOperation operation;
  DType dtype;
  Dims shape;
  Dims axes;
  bool is_plain = true;  // with row-major layouts, these values and all of its operands
  Values values = Values::rough;
};

// Returns the plan's explanation.
std::string check_rows(const RowCase& given, Random& random, Hash* hash = nullptr) {
  const auto& [operation, dtype, shape, axes, is_plain, values] = given;
  std::int64_t length = 1;
  Dims of_row;
  for (int axis = 0; axis < shape.size(); ++axis) {
    of_row.push_back(std::ranges::count(axes, axis) > 0 ? shape[axis] : 1);
    length *= of_row[axis];
  }
  const auto layout_of = [&](const Dims& lengths, DType type) {
    return is_plain ? Layout{lengths} : any_layout(lengths, type, random);
  };
  const auto wants = [&] { return is_plain || random.one_in(2); };
  const Layout layout = layout_of(shape, dtype);
  const Data data = is_plain ? Data{values}
                             : Data{random.pick({Values::rough, Values::near_one, Values::ties,
                                                 Values::zeros, Values::tiny, Values::any_scale}),
                                    random.one_in(4)};
  Tensor x = Tensor::input(dtype, layout);
  fill(x, data, length, random);

  RowOptions host{.axes = axes};
  RowOptions options = host;
  std::vector<Tensor> kept;
  kept.reserve(2);
  const auto add = [&](DType type, const Dims& lengths, auto& on_host, auto& on_device) {
    Tensor& tensor = kept.emplace_back(Tensor::input(type, layout_of(lengths, type)));
    type == DType::boolean ? fill_mask(tensor, length, random) : fill(tensor, {}, length, random);
    on_host = tensor.view();
    on_device = tensor.copy_to(device());
  };
  if (!is_norm(operation) && wants())
    add(DType::boolean, wants() ? shape : of_row, host.where, options.where);
  if (is_norm(operation) && wants()) add(dtype, of_row, host.weight, options.weight);
  if (operation == RowOperation::layer_norm && wants())
    add(dtype, wants() ? of_row : shape, host.bias, options.bias);
  if (is_norm(operation) && !wants())
    host.eps = options.eps = random.pick({0.0, 1e-40, 1e-12, 1e30});
  if (!wants() && random.one_in(2))
    options.dtype = random.pick({DType::bfloat16, DType::float32, DType::float64});

  const DType result = options.dtype.value_or(is_float8(dtype) ? DType::float32 : dtype);
  const Layout out_layout = layout_of(shape, result);
  const bool is_in_place = result == dtype && !wants() && random.one_in(2);
  const Array input = x.copy_to(device());
  const Tensor out = is_in_place ? x : Tensor::output(result, out_layout);
  const Array written = is_in_place ? input : out.copy_to(device());
  options.out = written;

  const RowPlan plan(operation, input, options);
  const Array scratch({plan.workspace_bytes()}, DType::uint8, device());
  const Workspace workspace =
      wants() ? Workspace{} : Workspace{scratch.mutable_data(), plan.workspace_bytes()};
  plan.run(input, written,
           {.workspace = workspace,
            .where = options.where,
            .weight = options.weight,
            .bias = options.bias});
  const bool is_wide = dtype == DType::float64 || result == DType::float64;
  EXPECT_TRUE(
      has_only(written, out,
               (is_wide ? defined_rows<double> : defined_rows<float>)(operation, x.view(), host)))
      << data << " in " << layout << (is_in_place ? ", in place\n" : "\n") << plan.explain();
  if (hash != nullptr) hash->add(written);
  return plan.explain();
}

AXFOLD_SWEEP_SUITE(RowOperations);

TEST_P(RowOperations, HaveTheirDefinitionsBitsInAnyLayout) {
  for (const std::size_t number : share_of_indices(1 << 12, {600, 160, 12})) {
    Random random(base_seed() << 32 | number);
    RowCase drawn{random.pick(kRowOperations), random.pick(kRowTypes), {}, {}, false};
    const int rank = random.between(1, 3);
    for (std::int64_t room = 1 << random.between(4, 16); drawn.shape.size() < rank;) {
      const bool takes_rest = drawn.shape.size() + 1 == rank;
      std::int64_t size =
          1 +
          random.below(takes_rest ? room : std::min<std::int64_t>(room, 1 << random.between(1, 9)));
      if (size > 16 && random.one_in(2)) size &= -16;
      if (takes_rest ? !random.one_in(4) : random.one_in(3))
        drawn.axes.push_back(drawn.shape.size());
      drawn.shape.push_back(size);
      room = std::max<std::int64_t>(room / size, 1);
    }
    SCOPED_TRACE(number);
    check_rows(drawn, random);
  }
}

// Lanes, warps, blocks and clusters that share a row, and the steps that take over from those.
TEST_P(RowOperations, ReachEachWayToHoldARow) {
  struct Way {
    Dims shape;
    int axis;
    std::array<bool, 2> is_in_steps;  // on the CPU, and on a GPU with clusters
  };
  const std::vector<Way> ways{{{3000, 3}, 1, {}},
                              {{3000, 32}, 1, {}},
                              {{300, 768}, 1, {}},
                              {{100, 1001}, 1, {}},
                              {{40, 4096}, 1, {}},
                              {{3, 50257}, 1, {}},
                              {{2, 151936}, 1, {}},
                              {{600'000}, 0, {true, true}},
                              {{5, 3000}, 0, {true, false}},
                              {{300, 200}, 0, {true, false}},
                              {{300, 201}, 0, {true, false}},
                              {{9000, 24}, 0, {true, false}},
                              {{11'000, 40}, 0, {true, false}},
                              {{11'001, 200}, 0, {true, false}},
                              {{90'000, 16}, 0, {true, true}}};
  for (const std::size_t number : share_of_indices(ways.size() * 8, {24, kEvery, 12})) {
    const auto& [shape, axis, is_in_steps] = ways[number / 8];
    Random random(number);
    const std::string plan = check_rows({kRowOperations[number % 4],
                                         number % 8 < 4 ? DType::float32 : DType::bfloat16,
                                         shape,
                                         {axis}},
                                        random);
    if (device().kind == Device::Kind::hip) continue;
    EXPECT_EQ(plan.find(" steps") != std::string::npos, is_in_steps[on_cpu() ? 0 : 1]) << plan;
  }
}

// All the warps of a block or cluster must agree to sum again, though only some rows need it.
TEST_P(RowOperations, ScaleSomeOfTheRowsThatWarpsShare) {
  const std::vector<std::pair<Dims, int>> layouts{
      {{12, 4096}, 1}, {{6, 50257}, 1}, {{300, 200}, 0}, {{11'000, 40}, 0}};
  constexpr std::array kTypes{DType::float32, DType::bfloat16, DType::float64};
  for (const std::size_t number : share_of_indices(layouts.size() * 6, {12, kEvery, 6})) {
    const auto& [shape, axis] = layouts[number / 6];
    Random random(number);
    check_rows({number % 2 == 0 ? RowOperation::layer_norm : RowOperation::rms_norm,
                kTypes[number % 3],
                shape,
                {axis},
                true,
                Values::any_scale},
               random);
  }
}

TEST(SharedRows, KeepANaNBesideAnInfinityToItsOwnRow) {
  constexpr std::int64_t kLength = 9000;
  constexpr std::int64_t kRows = 24;
  for (const std::int64_t position : {1, 64, 256, 4096}) {
    std::vector<double> values(kLength * kRows, 2);
    values[0] = std::nan("");
    values[static_cast<std::size_t>(position * kRows)] = HUGE_VAL;
    const Array x = to_device(values, {kLength, kRows});
    const auto results = rms_norm(x, {.axes = {0}, .eps = 0}).to_vector<double>();
    for (std::size_t i = 0; i < results.size(); ++i)
      ASSERT_TRUE(i % kRows == 0 ? std::isnan(results[i]) : results[i] == 1)
          << position << ' ' << i;
  }
}

AXFOLD_SWEEP_SUITE(GoldenRows);

// If one fails, results have changed: mend the code, not the table.
TEST_P(GoldenRows, HaveTheirHashes) {
  constexpr std::array<std::array<std::uint32_t, kRowTypes.size()>, kRowOperations.size()> kHashes{{
      {0xF527E868, 0x5DC2C9EA, 0x6F456B9C, 0x9F6189EA, 0xE728602D},
      {0x8E28E67C, 0x5D66DE67, 0xBB9378BB, 0x186FB15E, 0xED4BE68E},
      {0x31D1CE02, 0x7A429F0F, 0x9CEA68F7, 0x13D72864, 0x43923B57},
      {0x6EAB9EC4, 0x8D7EF219, 0x7A237F4F, 0x2BA407B2, 0xC4BD0028},
  }};
  for (const std::size_t number :
       share_of_indices(kRowOperations.size() * kRowTypes.size(), {kEvery, kEvery, 4})) {
    const std::size_t row = number % kRowOperations.size();
    const std::size_t column = number / kRowOperations.size();
    Random random(number);
    Hash hash;
    check_rows({kRowOperations[row], kRowTypes[column], {8, 531}, {1}}, random, &hash);
    EXPECT_EQ(hash.value(), kHashes[row][column])
        << name_of(kRowOperations[row]) << " of " << kRowTypes[column];
  }
}

TEST(HostRows, RefuseBadArgumentsBeforeWriting) {
  std::vector<float> values(6, 1);
  const std::vector<float> untouched = values;
  const std::array<bool, 3> flags{};
  const View x(values.data(), {2, 3});
  const View row(values.data(), {3});
  EXPECT_ERROR(type, "softmax: the input has type int32", softmax(std::vector{1, 2}));
  EXPECT_ERROR(type, "softmax: dtype is int32", softmax(x, {.dtype = DType::int32}));
  EXPECT_ERROR(axis, "softmax: axis 2 is out of range", softmax(x, {.axes = {2}, .out = x}));
  EXPECT_ERROR(type, "log_softmax: where has type float32", log_softmax(x, {.where = x}));
  EXPECT_ERROR(value, "softmax: where has shape (2, 3)", softmax(row, {.where = lazy(x) > 0}));
  EXPECT_ERROR(value, "softmax: eps is given", softmax(x, {.eps = 1}));
  EXPECT_ERROR(value, "rms_norm: where is given", rms_norm(x, {.where = flags}));
  EXPECT_ERROR(value, "rms_norm: bias is given", rms_norm(x, {.bias = row}));
  for (const double eps : {-1e-9, 1e39, 1e-50, std::nan("")}) {
    EXPECT_ERROR(value, "layer_norm: eps is", layer_norm(x, {.out = x, .eps = eps}));
  }
  EXPECT_ERROR(value, "layer_norm: weight has shape (3,); expected that of a row, (2,)",
               layer_norm(x, {.axes = {0}, .weight = row}));
  EXPECT_ERROR(value, "rms_norm: out overlaps weight", rms_norm(x, {.out = x, .weight = row}));
  EXPECT_ERROR(value, "rms_norm: out has shape (3,)", rms_norm(x, {.out = row}));

  const RowPlan plan(RowOperation::rms_norm, x, {.weight = row});
  const Array out({2, 3}, DType::float32);
  EXPECT_ERROR(value, "rms_norm: where, weight and bias are not those", plan.run(x, out));
  EXPECT_ERROR(value, "rms_norm: the input is float32 (3,)", plan.run(row, out, {.weight = row}));
  EXPECT_EQ(values, untouched);
}

TEST(HostRows, ACachedPlanTakesANewScalarMask) {
  const std::vector<float> x{1, 1};
  EXPECT_TRUE(holds<float>(softmax(x, {.where = Expr(true)}), {0.5, 0.5}));
  EXPECT_TRUE(holds<float>(softmax(x, {.where = Expr(false)}), {0, 0}));
}

}  // namespace
}  // namespace axfold::test
