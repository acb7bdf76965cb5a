// Types, shapes, errors and limits, which no device has a part in.
#include <complex>
#include <optional>

#include "support.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

Expr unset(DType dtype, const Dims& shape = {3}) { return lazy(Array(shape, dtype)); }

Exprs add_all(const Exprs& left, const Exprs& right) {
  Exprs sums;
  for (std::size_t i = 0; i < left.size(); ++i) sums.push_back(left[i] + right[i]);
  return sums;
}

TEST(HostExpr, PromotesAsNumPyDoesButWidensNarrowFloats) {
  using enum DType;
  const std::vector<std::array<DType, 3>> sums{{boolean, boolean, boolean},
                                               {boolean, uint8, uint8},
                                               {int8, uint8, int16},
                                               {int16, uint16, int32},
                                               {int8, uint32, int64},
                                               {int32, uint16, int32},
                                               {int64, uint64, float64},
                                               {uint8, uint32, uint32},
                                               {int16, float32, float32},
                                               {int32, float32, float64},
                                               {int8, DType::float16, float32},
                                               {DType::float8_e5m2, DType::bfloat16, float32},
                                               {float64, complex64, complex128},
                                               {int16, complex64, complex64}};
  for (const auto& [a, b, sum] : sums) {
    EXPECT_EQ((unset(a) + unset(b)).dtype(), sum) << a << " + " << b;
    EXPECT_EQ((unset(b) + unset(a)).dtype(), sum) << b << " + " << a;
  }
  EXPECT_EQ((unset(int8) / unset(int8)).dtype(), float64);
  EXPECT_EQ((unset(boolean) << unset(boolean)).dtype(), int8);
  EXPECT_EQ(sqrt(unset(int16)).dtype(), float32);
  EXPECT_EQ(exp(unset(int32)).dtype(), float64);
  EXPECT_EQ(abs(unset(complex64)).dtype(), float32);
  EXPECT_EQ(sum(unset(DType::float16, {0})).dtype(), float32);
  EXPECT_EQ(sum(cast(unset(float64, {0}), DType::float16)).dtype(), DType::float16);
}

TEST(HostExpr, PlainNumbersAreWeakAndLazyOnesAreNot) {
  using enum DType;
  EXPECT_EQ((unset(uint8) + 255).dtype(), uint8);
  EXPECT_EQ((unset(int8) + -128L).dtype(), int8);
  EXPECT_EQ((unset(float32) * 0.5).dtype(), float32);
  EXPECT_EQ((unset(int8) * 0.5F).dtype(), float64);
  EXPECT_EQ((unset(boolean) + 1U).dtype(), int64);
  EXPECT_EQ((unset(float32) * std::complex(0.0, 1.0)).dtype(), complex64);
  EXPECT_EQ((unset(float32) * lazy(0.5)).dtype(), float64);
  EXPECT_EQ((unset(int8) + lazy(1)).dtype(), int32);
  EXPECT_EQ(sum(lazy(std::int8_t{-3}) * 2 + cast(2.9, int8)).item<std::int64_t>(), -4);
  EXPECT_ERROR(value, "add: the scalar 256 does not fit in uint8", unset(uint8) + 256);
  EXPECT_ERROR(value, "add: the scalar -1 does not fit in uint64", unset(uint64) + -1);
  EXPECT_ERROR(value, "add: the scalar -129 does not fit in int8", unset(int8) + -129);
}

TEST(HostExpr, RefusesOperandsThatDoNotSuit) {
  const Expr x = unset(DType::float32, {2, 3});
  const Expr z = unset(DType::complex64);
  const float number = 0;
  EXPECT_EQ((x + unset(DType::int8, {4, 1, 1})).shape(), Dims(4, 2, 3));
  EXPECT_ERROR(value, "add: shapes (2, 3) and (2,) do not broadcast", x + unset(DType::int8, {2}));
  EXPECT_ERROR(value, "add: the arrays are on cpu and cuda:0",
               x + View(&number, {}, Device::cuda()));
  EXPECT_ERROR(axis, "index: axis -3 is out of range", index(x, -3));
  EXPECT_ERROR(type, "bitwise_and: not defined for float32", x & 1);
  EXPECT_ERROR(type, "subtract: not defined for bool", (x > 0) - (x > 1));
  EXPECT_ERROR(type, "less: not defined for complex64", z < z);
  EXPECT_ERROR(type, "exp: not defined for complex64", exp(z));
  EXPECT_ERROR(type, "cast: complex64 to float32 would drop", cast(z, DType::float32));
  EXPECT_ERROR(type, "99 is not a value of DType", cast(x, DType{99}));
  EXPECT_ERROR(type, "cast: dtype is float8_e5m2", cast(x, DType::float8_e5m2));
  EXPECT_ERROR(type, "max: max is not defined for complex64", max(z * 2));
}

TEST(HostExpr, RefusesToGrowPastItsLimits) {
  const auto grow = [](int steps, const auto& step) {
    Expr x = unset(DType::float32);
    for (int i = 0; i < steps; ++i) x = step(x);
    return x;
  };
  const auto doubled = [](const Expr& x) { return x + x; };
  const auto with_array = [](const Expr& x) { return x + unset(DType::float32); };
  const auto with_scalar = [](const Expr& x) { return x + 1; };
  EXPECT_NE(explain(Stat::sum, grow(511, doubled)).find("512 operations"), std::string::npos);
  EXPECT_ERROR(value, "add: the expression has more than 512 operations", grow(512, doubled));
  EXPECT_NO_THROW(Plan(Stat::sum, grow(15, with_array)));
  EXPECT_ERROR(value, "add: the expression has more than 16 arrays", grow(16, with_array));
  EXPECT_NO_THROW(Plan(Stat::sum, grow(64, with_scalar)));
  EXPECT_ERROR(value, "add: the expression has more than 64 scalars", grow(65, with_scalar));
  EXPECT_ERROR(value, "reduce: the expression has more than 512 operations",
               reduce({grow(300, doubled), grow(300, doubled)}, add_all));
  EXPECT_ERROR(value, "reduce: there are 17 operands",
               reduce(Exprs(17, unset(DType::int8)), add_all));
  EXPECT_ERROR(value, "reduce: there are 0 operands", reduce(Exprs(), add_all));
}

TEST(HostExpr, ComputesARepeatedPartOnceAndAnArrayAloneNotAtAll) {
  const Expr x = unset(DType::float32);
  EXPECT_NE(explain(Stat::sum, exp(x) * exp(x)).find("expression: 3 operations"),
            std::string::npos);
  EXPECT_EQ(explain(Stat::sum, x), explain(Stat::sum, Array({3}, DType::float32)));
}

TEST(HostExpr, KeepsAnArrayAliveButAPlanDoesNot) {
  auto owner = std::make_shared<float>(4.0F);
  const std::weak_ptr<float> watcher = owner;
  const View view(owner.get(), {});
  std::optional<Expr> root = sqrt(Array(view, std::move(owner)));
  const Plan plan(Stat::sum, *root);
  EXPECT_FALSE(watcher.expired());
  root.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST(HostExpr, APlanRefusesAnotherStructureOrLayout) {
  const Array a({3, 3}, DType::float32);
  const Array out({3}, DType::float32);
  const Plan plan(Stat::sum, lazy(a) * 2, {.axes = {0}});
  EXPECT_ERROR(value, "sum: the expression has other operations", plan.run(lazy(a) + 2, out));
  EXPECT_ERROR(value, "sum: an input is float32 (3, 3) with byte strides (4, 12)",
               plan.run(lazy(a.transposed()) * 2, out));
  EXPECT_ERROR(value, "sum: the expression has shape (3,)", plan.run(lazy(out) * 2, out));
  EXPECT_ERROR(value, "sum: the input is a view", plan.run(a, out));
  EXPECT_ERROR(value, "sum: the input is an expression", Plan(Stat::sum, a).run(lazy(a), out));
  EXPECT_ERROR(value, "sum: out overlaps an input", sum(lazy(a) - out, {.axes = {0}, .out = out}));

  const Expr x = lazy(a);
  const Exprs shared{x, -x};
  const Join join(shared, add_all);
  const ReducePlan pair(shared, join, {.axes = {0}});
  const std::vector<View> outs{out, out};
  EXPECT_ERROR(value, "reduce: operands that shared",
               pair.run(Exprs{x, -unset(DType::float32, {3, 3})}, join, outs));
  EXPECT_ERROR(
      value, "reduce: the join has other operations",
      pair.run(shared, Join(shared, [](const Exprs& left, const Exprs&) { return left; }), outs));
  EXPECT_ERROR(value, "reduce: out overlaps an output", pair.run(shared, join, outs));
  EXPECT_ERROR(value, "reduce: initial is given to run",
               pair.run(shared, join, outs, {.initial = {0, 0}}));
}

TEST(HostExpr, RefusesAJoinOrOptionsThatDoNotSuitTheOperands) {
  const Expr x = unset(DType::int8);
  EXPECT_ERROR(value, "reduce: the join returns 1 value; expected 2",
               reduce({x, x}, [](const Exprs& left, const Exprs&) { return left[0]; }));
  EXPECT_ERROR(type, "reduce: the join returns float64 for operand 0; expected int8, so cast",
               reduce(x, [](const Expr& a, const Expr& b) { return a / b; }));
  EXPECT_ERROR(value, "reduce: the join uses an array",
               reduce(x, [&](const Expr& a, const Expr&) { return a + x; }));
  EXPECT_ERROR(value, "reduce: shapes (3,) and (2,)",
               reduce({x, unset(DType::int8, {2})}, add_all));
  EXPECT_ERROR(value, "reduce: 1 initial values are given",
               reduce({x, x}, add_all, {.initial = {0}}));
  EXPECT_ERROR(value, "reduce: initial is 128", reduce({x, x}, add_all, {.initial = {0, 128}}));
  EXPECT_ERROR(value, "reduce: 1 outputs are given",
               reduce({x, x}, add_all, {.outs = {Array({}, DType::int8)}}));
  EXPECT_ERROR(type, "reduce: operand 0 has type int16",
               reduce({unset(DType::int16)}, Join({x}, add_all)));

  std::optional<Expr> escaped;
  const Join join({x}, [&](const Exprs& left, const Exprs&) { return escaped.emplace(left[0]); });
  EXPECT_ERROR(value, "sum: the expression uses an argument of a join", sum(x + *escaped));
  EXPECT_ERROR(value, "add: the values come from two joins",
               reduce(x, [&](const Expr& a, const Expr&) { return a + *escaped; }));
}

}  // namespace
}  // namespace axfold::test
