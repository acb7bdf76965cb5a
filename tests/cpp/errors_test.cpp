// Bad input: the error's kind, its message, and that nothing was written.
#include <complex>
#include <limits>

#include "axfold/axfold.hpp"
#include "support/device.hpp"
#include "support/expect.hpp"
#include "support/numbers.hpp"

namespace axfold::test {
namespace {

class BadInput : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(holds(x, ones));
    EXPECT_TRUE(holds(spare, sevens));
  }

  // The memory of x as another type.
  [[nodiscard]] View as(DType dtype, const Dims& shape = {4, 6}) const {
    return View::from_bytes(x.data(), dtype, shape, device());
  }
  [[nodiscard]] View spare_as(DType dtype, const Dims& shape) const {
    return View::from_bytes(spare.mutable_data(), dtype, shape, device());
  }

  const std::vector<float> ones = std::vector<float>(96, 1);
  const std::vector<float> sevens = std::vector<float>(96, 7);
  const Array x = to_device(ones);
  const Array spare = to_device(sevens);
  const View rows = restrided(x, {4, 6}, {6, 1});
  const View out = restrided(spare, {4}, {1});
  // No memory of it is ever touched.
  const Device elsewhere = on_cpu() ? Device::cuda() : Device::cpu();
  const std::string here = name_of(device());
};

TEST_F(BadInput, Axes) {
  EXPECT_ERROR(axis, "sum: axis 2 is out of range for an array of rank 2; expected -2 to 1",
               sum(rows, {.axes = {2}, .out = out}));
  EXPECT_ERROR(axis, "var: axis -3 is out of range for an array of rank 2; expected -2 to 1",
               var(rows, {.axes = {0, -3}, .out = out}));
  EXPECT_ERROR(axis, "max: axis 0 is out of range for an array of rank 0; expected no axis",
               max(as(DType::float32, {}), {.axes = {0}}));
  EXPECT_ERROR(axis, "sum: axis 4294967296 is out of range", sum(rows, {.axes = {1L << 32}}));
  EXPECT_ERROR(value, "stats: axis 1 is repeated in (1, -1); expected each axis once",
               stats(rows, {Stat::min, Stat::max}, {.axes = {1, -1}}));
}

TEST_F(BadInput, Out) {
  const auto into = [&](const View& target) { return sum(rows, {.axes = {1}, .out = target}); };
  EXPECT_ERROR(value, "sum: out has shape (6,); expected (4,)", into(restrided(spare, {6}, {1})));
  EXPECT_ERROR(value, "sum: out has shape (4,); expected (4, 1)",
               sum(rows, {.axes = {1}, .keepdims = true, .out = out}));
  EXPECT_ERROR(type, "sum: out has type float64; expected float32",
               into(spare_as(DType::float64, {4})));
  EXPECT_ERROR(value, "sum: out is read-only; expected",
               into(View::from_bytes(spare.data(), DType::float32, {4}, device())));
  EXPECT_ERROR(value, "stats: out is one array; expected",
               stats(rows, {Stat::min, Stat::max}, {.axes = {1}, .out = out}));
}

TEST_F(BadInput, OutOverlapsItself) {
  EXPECT_ERROR(value, "sum: out overlaps itself, with shape (4,) and byte strides (0,); expected",
               sum(rows, {.axes = {1}, .out = restrided(spare, {4}, {0})}));
  const View straddling =
      View::from_bytes(spare.mutable_data(), DType::float32, {4}, {3}, device());
  EXPECT_ERROR(value, "sum: out overlaps itself", sum(rows, {.axes = {1}, .out = straddling}));
  for (const Dims& strides : {Dims(1, 1), Dims(5, 1), Dims(1, 3), Dims(-5, 1)}) {
    EXPECT_ERROR(value, "sum: out overlaps itself",
                 sum(rows, {.axes = {}, .out = restrided(spare, {4, 6}, strides, 20)}));
  }
}

TEST_F(BadInput, OutOverlapsAnInput) {
  for (const View& target :
       {restrided(x, {4}, {6}), restrided(x, {4}, {1}, 23), restrided(x, {4}, {-1}, 26)}) {
    EXPECT_ERROR(value, "sum: out overlaps the input; expected separate memory",
                 sum(rows, {.axes = {1}, .out = target}));
  }
  EXPECT_ERROR(value, "mean: out overlaps weights; expected",
               mean(rows, {.axes = {1}, .out = out, .weights = spare_as(DType::float32, {4, 6})}));
  EXPECT_ERROR(value, "sum: out overlaps where; expected",
               sum(rows, {.axes = {1}, .out = out, .where = spare_as(DType::boolean, {4, 6})}));
  const Plan both({Stat::min, Stat::max}, rows, {.axes = {1}});
  EXPECT_ERROR(value, "stats: out overlaps an output; expected",
               both.run(rows, std::vector{out, restrided(spare, {4}, {1}, 3)}));
}

TEST_F(BadInput, MixedDevices) {
  const auto away = [&](DType dtype, const Dims& shape) {
    return View::from_bytes(spare.mutable_data(), dtype, shape, elsewhere);
  };
  const std::string mismatch =
      " is on " + name_of(elsewhere) + "; expected the input's device, " + here;
  EXPECT_ERROR(value, "sum: out" + mismatch, sum(rows, {.out = away(DType::float32, {})}));
  EXPECT_ERROR(value, "sum: where" + mismatch, sum(rows, {.where = away(DType::boolean, {6})}));
  EXPECT_ERROR(value, "mean: weights" + mismatch,
               mean(rows, {.weights = away(DType::float32, {4, 6})}));
  const View other_gpu = View::from_bytes(spare.data(), DType::float32, {}, Device::cuda(5));
  EXPECT_ERROR(value, "sum: initial is on cuda:5; expected the input's device, " + here,
               sum(rows, {.initial = other_gpu}));
}

TEST_F(BadInput, MissingGpu) {
  for (const Device missing : {Device::cuda(99), Device::cuda(-1), Device::hip(99)}) {
    EXPECT_ERROR(device, "sum: ", sum(View::from_bytes(x.data(), DType::float32, {4}, missing)));
    EXPECT_ERROR(device, "", Array({4}, DType::float32, missing));
    EXPECT_ERROR(device, "", describe(missing));
  }
}

TEST_F(BadInput, TooMuchMemory) {
  EXPECT_ERROR(memory, "", Array({1L << 56}, DType::float32, device()));
}

TEST_F(BadInput, WhereAndWeights) {
  EXPECT_ERROR(type, "sum: where has type uint8; expected bool",
               sum(rows, {.axes = {1}, .out = out, .where = as(DType::uint8)}));
  EXPECT_ERROR(value,
               "sum: where has shape (4,); expected one that broadcasts to the input's, (4, 6)",
               sum(rows, {.axes = {1}, .out = out, .where = as(DType::boolean, {4})}));
  EXPECT_ERROR(value, "sum: where has shape (1, 4, 6); expected one that broadcasts",
               sum(rows, {.where = as(DType::boolean, {1, 4, 6})}));
  EXPECT_ERROR(value, "mean: weights has shape (6,); expected a scalar or rank 2",
               mean(rows, {.axes = {1}, .out = out, .weights = as(DType::float32, {6})}));
  EXPECT_ERROR(value, "var: weights has shape (2, 6); expected one that broadcasts",
               var(rows, {.weights = as(DType::float32, {2, 6})}));
  EXPECT_ERROR(type, "mean: weights have type complex64; expected a real type",
               mean(rows, {.weights = as(DType::complex64)}));
}

TEST_F(BadInput, OptionsWithoutMeaning) {
  EXPECT_ERROR(value, "max: max takes no weights; sum, mean, var, std and logsumexp do",
               max(rows, {.weights = rows}));
  EXPECT_ERROR(value, "sum: weights and initial", sum(rows, {.weights = rows, .initial = 1}));
  EXPECT_ERROR(value, "stats: mean takes no initial value; sum, prod, min and max do",
               stats(rows, {Stat::sum, Stat::mean}, {.initial = 0}));
  EXPECT_ERROR(value, "mean: correction is 1, but only var and std take one",
               mean(rows, {.correction = 1}));
  EXPECT_ERROR(value, "sum: ord is 1, but only vector_norm takes one", sum(rows, {.ord = 1}));
}

TEST_F(BadInput, OptionsOutOfRange) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_ERROR(value, "vector_norm: ord is 3; expected 1, 2 or inf", vector_norm(rows, {.ord = 3}));
  EXPECT_ERROR(value, "vector_norm: ord is 0; expected", vector_norm(rows, {.ord = 0}));
  EXPECT_ERROR(value, "vector_norm: ord is -inf; expected", vector_norm(rows, {.ord = -kInfinity}));
  EXPECT_ERROR(value, "var: correction is inf; expected a finite number",
               var(rows, {.correction = kInfinity}));
  EXPECT_ERROR(value, "sum: threads is -1; expected", sum(rows, {.threads = -1}));
  EXPECT_ERROR(value, "stats: 0 statistics are requested; expected 1 to 16", stats(rows, {}));
  EXPECT_ERROR(value, "stats: 17 statistics are requested; expected 1 to 16",
               stats(rows, std::vector<Request>(17, Stat::sum)));
  EXPECT_ERROR(value, "99 is not a value of Stat", compute(Stat{99}, rows));
  EXPECT_ERROR(type, "sum: 99 is not a value of DType", sum(rows, {.dtype = DType{99}}));
}

TEST_F(BadInput, ComplexHasNoOrder) {
  for (const Stat stat : {Stat::min, Stat::max, Stat::argmin, Stat::argmax, Stat::logsumexp}) {
    const std::string name(name_of(stat));
    EXPECT_ERROR(type, name + ": " + name + " is not defined for complex128; expected a real type",
                 compute(stat, as(DType::complex128)));
  }
}

TEST_F(BadInput, ResultType) {
  EXPECT_ERROR(type, "sum: dtype is int64, but the result is float32; expected a floating type",
               sum(rows, {.dtype = DType::int64}));
  EXPECT_ERROR(type, "mean: dtype is int32, but the result is float64; expected a floating type",
               mean(as(DType::int32), {.dtype = DType::int32}));
  EXPECT_ERROR(type, "sum: dtype is float64, but the result is complex64; expected a complex type",
               sum(as(DType::complex64), {.dtype = DType::float64}));
  EXPECT_ERROR(type, "sum: dtype is bool, but the result is int64; expected a number type",
               sum(as(DType::boolean), {.dtype = DType::boolean}));
  EXPECT_ERROR(type, "max: dtype is float8_e5m2, which is an input type only; expected",
               max(as(DType::float8_e5m2), {.dtype = DType::float8_e5m2}));
  EXPECT_ERROR(type, "any: dtype is uint8; expected bool", any(rows, {.dtype = DType::uint8}));
  EXPECT_ERROR(type, "argmax: dtype is uint32; expected a signed integer type",
               argmax(rows, {.dtype = DType::uint32}));
  EXPECT_ERROR(type, "count: dtype is float32; expected an integer type",
               count(rows, {.dtype = DType::float32}));
}

TEST_F(BadInput, IndexThatMightNotFit) {
  EXPECT_ERROR(value, "argmax: the result may reach 128, which does not fit in int8; expected",
               argmax(as(DType::uint8, {129}), {.dtype = DType::int8}));
  EXPECT_ERROR(value, "count: the result may reach 256, which does not fit in uint8; expected",
               count(as(DType::uint8, {256}), {.dtype = DType::uint8}));
  EXPECT_ERROR(value, "count_nonzero: the result may reach 2147483648, which does not fit in int32",
               count_nonzero(restrided(x, {1L << 31}, {0}), {.dtype = DType::int32}));
  // The longest that do fit; with no outputs, nothing is compiled.
  EXPECT_NO_THROW(argmax(as(DType::uint8, {0, 128}), {.axes = {1}, .dtype = DType::int8}));
  EXPECT_NO_THROW(count(as(DType::uint8, {0, 255}), {.axes = {1}, .dtype = DType::uint8}));
}

TEST_F(BadInput, NoElementToGive) {
  const View empty = as(DType::float32, {4, 0});
  EXPECT_ERROR(value,
               "min: the reduced axes have 0 elements, so there is no min; expected at least 1, or "
               "an initial value",
               min(empty, {.axes = {1}, .out = out}));
  EXPECT_ERROR(value, "argmax: the reduced axes have 0 elements", argmax(empty));
  EXPECT_ERROR(value, "max: where may leave out every element",
               max(as(DType::int32), {.where = as(DType::boolean)}));
}

TEST_F(BadInput, Initial) {
  EXPECT_ERROR(value, "sum: initial has shape (4, 6); expected a scalar",
               sum(rows, {.axes = {1}, .out = out, .initial = rows}));
  EXPECT_ERROR(type, "sum: initial has type complex128; expected a real type",
               sum(rows, {.initial = std::complex(1.0, 2.0)}));
  EXPECT_ERROR(value, "sum: initial is 1.5; expected an integer that int64 can hold",
               sum(as(DType::int32), {.initial = 1.5}));
  EXPECT_ERROR(value, "max: initial is 300; expected an integer that uint8 can hold",
               max(as(DType::uint8), {.initial = 300}));
  EXPECT_ERROR(value, "sum: initial is -1; expected an integer that uint64 can hold",
               sum(as(DType::uint8), {.initial = -1}));
  EXPECT_ERROR(value, "min: initial is inf; expected an integer",
               min(as(DType::int32), {.initial = std::numeric_limits<float>::infinity()}));
  EXPECT_ERROR(value, "min: initial is nan; expected an integer",
               min(as(DType::int32), {.initial = std::numeric_limits<float>::quiet_NaN()}));
}

// No 64-bit type holds both sides of these comparisons.
TEST_F(BadInput, InitialThatWouldCompareWrongly) {
  EXPECT_ERROR(value, "max: initial is -5; expected an integer that uint64 can hold",
               max(as(DType::uint64), {.dtype = DType::int64, .initial = -5}));
  EXPECT_ERROR(value, "min: initial is ",
               min(as(DType::int64), {.dtype = DType::uint64, .initial = ~0UL}));
  if (on_cpu()) return;
  EXPECT_ERROR(type, "max: initial has type int8 and is on a GPU",
               max(as(DType::uint64), {.dtype = DType::int64, .initial = as(DType::int8, {})}));
  EXPECT_ERROR(type, "min: initial has type uint64 and is on a GPU",
               min(as(DType::int64), {.dtype = DType::uint64, .initial = as(DType::uint64, {})}));
}

TEST_F(BadInput, InitialOnTheGpu) {
  if (on_cpu()) GTEST_SKIP() << "the CPU reads an initial value before it starts";
  EXPECT_ERROR(type, "max: initial has type int32 and is on a GPU",
               max(as(DType::uint8), {.initial = as(DType::int32, {})}));
  EXPECT_ERROR(type, "sum: initial has type float32 and is on a GPU",
               sum(as(DType::int32), {.initial = as(DType::float32, {})}));
  EXPECT_ERROR(value, "sum: out overlaps initial; expected",
               sum(rows, {.axes = {1}, .out = out, .initial = restrided(spare, {}, {}, 2)}));
}

TEST_F(BadInput, RunThatDiffersFromItsPlan) {
  const Plan plan(Stat::sum, rows, {.axes = {1}});
  const std::string planned =
      "; expected what the plan was made for, float32 (4, 6) with byte strides (24, 4) on " + here;
  EXPECT_ERROR(value,
               "sum: the input is int32 (4, 6) with byte strides (24, 4) on " + here + planned,
               plan.run(as(DType::int32), out));
  EXPECT_ERROR(value, "sum: the input is float32 (4, 5)",
               plan.run(restrided(x, {4, 5}, {6, 1}), out));
  EXPECT_ERROR(value, "sum: the input is float32 (4, 6) with byte strides (4, 16)",
               plan.run(restrided(x, {4, 6}, {1, 4}), out));
  EXPECT_ERROR(value, "sum: the input is float32 (4, 6)",
               plan.run(View::from_bytes(x.data(), DType::float32, {4, 6}, elsewhere), out));
  EXPECT_ERROR(value, "sum: out has shape (3,); expected (4,)",
               plan.run(rows, restrided(spare, {3}, {1})));
  EXPECT_ERROR(value, "sum: 2 outputs are given; expected 1",
               plan.run(rows, std::vector{out, out}));
  EXPECT_ERROR(value, "sum: request 1 is out of range; expected 0 to 0", plan.result_dtype(1));
  for (const RunOptions& extra : {RunOptions{.where = as(DType::boolean)},
                                  RunOptions{.weights = rows}, RunOptions{.initial = 1}}) {
    EXPECT_ERROR(value, "sum: where, weights or initial is given to run; expected",
                 plan.run(rows, out, extra));
  }
  EXPECT_ERROR(value, "sum: the workspace has 8 bytes at null; expected an address",
               plan.run(rows, out, {.workspace = {nullptr, 8}}));

  const Plan masked(Stat::sum, rows, {.axes = {1}, .where = as(DType::boolean)});
  EXPECT_ERROR(value, "sum: where is bool (6,)",
               masked.run(rows, out, {.where = as(DType::boolean, {6})}));
}

}  // namespace
}  // namespace axfold::test
