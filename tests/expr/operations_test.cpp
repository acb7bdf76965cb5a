// Each operation on every pair of special values, against plain arithmetic in a wider type.
#include <cmath>
#include <complex>
#include <functional>
#include <limits>

#include "axfold/detail/core/exp_log.hpp"
#include "support.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

using Real = long double;
using Whole = __int128;

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

// Two arrays that broadcast to every pair of some values, and what expressions of them should give.
class Table {
 public:
  Table(DType first, DType second, const std::vector<Number>& values)
      : Table(array_of(first, {values.size(), 1}, values),
              array_of(second, {values.size()}, values)) {}

  // The reference takes two Numbers, and its result is stored as the expression's type.
  void expect(const char* name, const Expr& expr, std::function<Number(Number, Number)> reference) {
    rows_.push_back({name, expr, std::move(reference)});
  }

  void check() const {
    for (std::size_t first = 0; first < rows_.size(); first += 16) {
      const auto batch =
          std::span(rows_).subspan(first, std::min<std::size_t>(16, rows_.size() - first));
      Exprs expressions;
      for (const Row& row : batch) expressions.push_back(row.expr);
      // Operands broadcast together, so one of the whole shape is enough.
      expressions[0] = cast(where(a == b, expressions[0], expressions[0]), expressions[0].dtype());
      const std::vector<Array> results = materialise(expressions);
      for (std::size_t i = 0; i < batch.size(); ++i) check(batch[i], results[i]);
    }
  }

  const Expr a;
  const Expr b;

 private:
  struct Row {
    const char* name;
    Expr expr;
    std::function<Number(Number, Number)> reference;
  };

  Table(const Array& first, const Array& second)
      : a(lazy(first)), b(lazy(second)), firsts_(numbers_of(first)), seconds_(numbers_of(second)) {}

  static std::vector<Number> numbers_of(const Array& array) {
    const std::vector<std::byte> bytes = bytes_of(array);
    std::vector<Number> numbers;
    for (std::size_t at = 0; at < bytes.size(); at += size_of(array.dtype())) {
      numbers.push_back(load(array.dtype(), &bytes[at]));
    }
    return numbers;
  }

  void check(const Row& row, const Array& result) const {
    const DType dtype = result.dtype();
    const std::vector<std::byte> bytes = bytes_of(result);
    const std::byte* actual = bytes.data();
    std::vector<std::byte> expected(size_of(dtype));
    for (const Number x : firsts_) {
      for (const Number y : seconds_) {
        store(dtype, row.reference(x, y), expected.data());
        ASSERT_TRUE(std::equal(expected.begin(), expected.end(), actual))
            << row.name << " of " << a.dtype() << ' ' << x.re << ',' << x.im << " and " << y.re
            << ',' << y.im << " gives " << load(dtype, actual).re << ',' << load(dtype, actual).im
            << ", not " << load(dtype, expected.data()).re << ','
            << load(dtype, expected.data()).im;
        actual += expected.size();
      }
    }
  }

  std::vector<Number> firsts_;
  std::vector<Number> seconds_;
  std::vector<Row> rows_;
};

// The expression of `a` and `b`, and its reference of `x` and `y`, which have type T.
#define ROW(T, expr, ...)                                    \
  table.expect(#expr, expr, [=](Number left, Number right) { \
    [[maybe_unused]] const auto x = as<T>(left);             \
    [[maybe_unused]] const auto y = as<T>(right);            \
    return number_of(__VA_ARGS__);                           \
  })

template <class T>
T as(Number number) {
  if constexpr (std::is_class_v<T>) {
    using Part = typename T::value_type;
    return {static_cast<Part>(number.re), static_cast<Part>(number.im)};
  } else {
    return static_cast<T>(number.re);
  }
}

template <class T>
Number number_of(T x) {
  if constexpr (std::is_class_v<T>) {
    return {x.real(), x.imag()};
  } else if constexpr (std::is_same_v<T, Whole>) {
    return {static_cast<Real>(static_cast<std::uint64_t>(x))};
  } else {
    return {static_cast<Real>(x)};
  }
}

std::vector<Number> numbers(std::initializer_list<Real> reals) {
  std::vector<Number> all;
  for (const Real real : reals) all.push_back({real});
  return all;
}

// They wrap into each type, whose limits and width are among them.
std::vector<Number> whole_specials() {
  return numbers({0,   1,     -1,    2,           -2,      3,           7,           -7,
                  8,   15,    16,    31,          32,      63,          64,          127,
                  128, 32767, 32768, 0x1p31L - 1, 0x1p31L, 0x1p53L + 1, 0x1p63L - 1, 0x1p63L});
}

std::vector<Number> real_specials() {
  return numbers({0,          -0.0L,     1,          -1,      0.1L,
                  -0.75L,     2.5L,      -7,         127.5L,  128,
                  -128.5L,    -129,      256,        65520,   1 + 0x1p-11L + 0x1p-40L,
                  0x1p31L,    -0x1p31L,  0x1p32L,    0x1p63L, -0x1p63L,
                  0x1p64L,    0x1p-140L, 0x1p-1060L, 3e38L,   kInfinity,
                  -kInfinity, kNan});
}

Whole floored(Whole x, Whole y) {
  if (y == 0) return 0;
  const Whole toward_zero = x / y;
  return toward_zero * y != x && (x < 0) != (y < 0) ? toward_zero - 1 : toward_zero;
}

Whole times(Whole x, Whole y) {
  const std::uint64_t wrapped = static_cast<std::uint64_t>(x) * static_cast<std::uint64_t>(y);
  return wrapped;
}

TEST(Operations, OnIntegers) {
  using enum DType;
  for (const DType dtype :
       sample<DType>({int32, uint8, int64, int8, uint64, int16, uint16, uint32}, {8, 3, 1})) {
    Table table(dtype, dtype, whole_specials());
    const Expr& a = table.a;
    const Expr& b = table.b;
    const auto width = 8 * static_cast<Whole>(size_of(dtype));
    ROW(Whole, a + b, x + y);
    ROW(Whole, a - b, x - y);
    ROW(Whole, a * b, times(x, y));
    ROW(Whole, floor_divide(a, b), floored(x, y));
    ROW(Whole, a % b, y == 0 ? 0 : x - floored(x, y) * y);
    ROW(Whole, a << b, y < 0 || y >= width ? 0 : times(x, Whole{1} << y));
    ROW(Whole, a >> b, x >> (y < 0 || y >= width ? 100 : y));
    ROW(Whole, -a, -x);
    ROW(Whole, abs(a), x < 0 ? -x : x);
    ROW(Whole, (a & b) ^ ~(a | 5), (x & y) ^ ~(x | 5));
    ROW(Whole, minimum(a, b), std::min(x, y));
    ROW(Whole, maximum(a, b), std::max(x, y));
    ROW(Whole, pow(a, 5), times(times(times(x, x), times(x, x)), x));
    ROW(Whole, pow(a, -3), x == 1 || x == -1 ? x : 0);
    ROW(Whole, where(a < b, 1, where(a >= b && a != b, 2, 3)), x < y ? 1 : (x > y ? 2 : 3));
    ROW(double, a / b, x / y);
    table.check();
  }
}

TEST(Operations, IntegersCompareExactlyAndCastByWrapping) {
  if (on_emulator()) GTEST_SKIP() << "its instructions are those of other tests";
  Table table(DType::int64, DType::uint64, whole_specials());
  const Expr& a = table.a;
  const Expr& b = table.b;
  ROW(Whole, a == b, x == y);
  ROW(Whole, a != b, x != y);
  ROW(Whole, a < b, x < y);
  ROW(Whole, a <= b, x <= y);
  ROW(Whole, a > b, x > y);
  ROW(Whole, a >= b, x >= y);
  ROW(Whole, b > -1, true);
  ROW(Whole, cast(a, DType::uint8) < 300, true);
  ROW(Whole, cast(a, DType::int8), x);
  ROW(Whole, cast(b, DType::uint16), y);
  ROW(Real, cast(b, DType::float32), y);
  ROW(Real, cast(a, DType::float16), x);
  ROW(Whole, !a || isnan(b), x == 0);
  ROW(Whole, (a > 0) + (b > 3), x > 0 || y > 3);
  ROW(Whole, (a > 0) * ~(b > 3), x > 0 && y <= 3);
  ROW(Whole, pow(a, 0) + pow(b, -2), y == 1 ? 2 : 1);
  table.check();
}

Real saturated(Real x, Real lowest, Real highest) {
  return std::isnan(x) ? 0 : std::clamp(std::trunc(x), lowest, highest);
}

template <class T>
T floored_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(T{0}, y);
  return std::signbit(rest) == std::signbit(y) ? rest : rest + y;
}

template <class T>
T least(T x, T y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  return x < y || (x == y && std::signbit(x)) ? x : y;
}

template <class T>
void check_floats() {
  Table table(dtype_of<T>, dtype_of<T>, real_specials());
  const Expr& a = table.a;
  const Expr& b = table.b;
  ROW(T, a * b + a - 0.1, x * y + x - static_cast<T>(0.1));
  ROW(T, a / b, x / y);
  ROW(T, a % b, floored_remainder(x, y));
  ROW(T, minimum(a, b), least(x, y));
  ROW(T, maximum(a, b), -least(-x, -y));
  ROW(T, -abs(a), -std::abs(x));
  ROW(T, sqrt(a), std::sqrt(x));
  ROW(T, exp(a), detail::exp(x));
  ROW(T, log(a), detail::log(x));
  ROW(T, pow(a, -3), std::isfinite(x * (x * x)) ? 1 / (x * (x * x)) : 1 / x * (1 / x * (1 / x)));
  ROW(T, where(a <= b, 1, where(isnan(a), 2, where(isfinite(b), 3, 4))),
      x <= y ? 1 : (std::isnan(x) ? 2 : (std::isfinite(y) ? 3 : 4)));
  ROW(T, cast(a, DType::boolean) && a != b, x != 0 && x != y);
  ROW(Real, cast(a, DType::float16), x);
  ROW(Real, cast(a, DType::bfloat16), x);
  ROW(Real, cast(a, DType::int8), saturated(x, -128, 127));
  ROW(Real, cast(a, DType::uint64), saturated(x, 0, 0x1p64L - 1));
  if (!on_emulator()) {
    ROW(Real, cast(a, DType::uint8), saturated(x, 0, 255));
    ROW(Real, cast(a, DType::int32), saturated(x, -0x1p31L, 0x1p31L - 1));
    ROW(Real, cast(a, DType::uint32), saturated(x, 0, 0x1p32L - 1));
    ROW(Real, cast(a, DType::int64), saturated(x, -0x1p63L, 0x1p63L - 1));
    ROW(Real, cast(a, DType::float32), x);
    // What a cast has rounded stays rounded in a wider type.
    ROW(T, cast(a, DType::float16) * 1, static_cast<float>(float16(x)));
  }
  table.check();
}

TEST(Operations, OnFloats) {
  check_floats<float>();
  if (!on_emulator()) check_floats<double>();
}

// The values are NumPy's. 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
TEST(Operations, FloorDivisionOfFloatsAgreesWithTheRemainder) {
  if (on_emulator()) GTEST_SKIP() << "it would run the CPU's code";
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  const Array a = to_device<double>({1, -7, 7, -0.0, 0, 1, -1, 1, 0, kInf, 0.5, kNone});
  const Array b = to_device<double>({0.1, 2, -2, 3, -3, kInf, kInf, -0.0, 0, 2, 3, 1});
  EXPECT_TRUE(holds<double>(materialise({floor_divide(a, b)})[0],
                            {9, -4, -4, -0.0, -0.0, 0, -1, -kInf, kNone, kNone, 0, kNone}));
}

TEST(Operations, OnComplexNumbers) {
  using Z = std::complex<float>;
  // Every quotient and magnitude of these is exact.
  Table table(DType::complex64, DType::complex64,
              {{1, 0}, {0, -2}, {4, 4}, {-1, 1}, {0x1p60L, -0x1p60L}, {0x1p-60L, 0}});
  const Expr& a = table.a;
  const Expr& b = table.b;
  ROW(Z, a - conj(b) + 2, x - std::conj(y) + Z(2));
  ROW(Z, a * b,
      Z(x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()));
  // Adding +0 leaves out the sign of a zero, which is not the same in every formula.
  ROW(std::complex<Real>, a / b + 0, x / y + std::complex<Real>());
  ROW(Z, a / (b * 0) + 0, Z(x.real() / 0.0F, x.imag() / 0.0F));
  ROW(Z, abs(real(a) * Z(3, 4)), 5 * std::abs(x.real()));
  ROW(Z, where(a == b, -a, imag(b)), x == y ? -x : Z(y.imag()));
  ROW(Z, a != conj(b), x != std::conj(y));
  ROW(Z, isfinite(a * a * a), std::abs(x.real()) < 5);
  ROW(Z, isnan(a / 0), x.real() == 0 || x.imag() == 0);
  ROW(Z, !(a - b), x == y);
  ROW(Z, cast(a, DType::complex128), x);
  table.check();
}

}  // namespace
}  // namespace axfold::test
