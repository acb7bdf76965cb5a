// The project's own exp and log against the C library's in long double.
#include "axfold/detail/core/exp_log.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "support/random.hpp"

namespace axfold::test {
namespace {

using Wide = long double;

// Infinity counts as the value one step past the largest.
template <class T>
double ulps(T actual, Wide exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) == std::isnan(actual) ? 0 : HUGE_VAL;
  }
  const Wide beyond = Wide{2} * std::ldexp(T{1}, Limits::max_exponent - 1);
  exact = std::clamp(exact, -beyond, beyond);
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  const Wide error = std::abs(std::clamp<Wide>(actual, -beyond, beyond) - exact);
  return static_cast<double>(std::ldexp(error, Limits::digits - 1 - exponent));
}

template <class T>
class WorstErrors {
 public:
  void add(T x) {
    exp_ = std::max(exp_, {ulps(detail::exp(x), std::exp(Wide{x})), x});
    if (x <= 0 && x >= -80) {
      EXPECT_EQ(detail::scaled_exp<64>(x), std::ldexp(detail::exp(x), 64)) << std::hexfloat << x;
    }
    log_ = std::max(log_, {ulps(detail::log(x), std::log(Wide{x})), x});
  }

  void add_neighbours(T x) {
    for (int step = 0; step < 8; ++step) x = std::nextafter(x, -std::numeric_limits<T>::infinity());
    for (int step = 0; step < 17; ++step) {
      add(x);
      x = std::nextafter(x, std::numeric_limits<T>::infinity());
    }
  }

  void expect_within_2_ulp() const {
    EXPECT_LE(exp_.first, 2) << "exp of " << std::hexfloat << exp_.second;
    EXPECT_LE(log_.first, 2) << "log of " << std::hexfloat << log_.second;
    testing::Test::RecordProperty("exp_ulps", std::to_string(exp_.first));
    testing::Test::RecordProperty("log_ulps", std::to_string(log_.first));
  }

 private:
  std::pair<double, T> exp_{};
  std::pair<double, T> log_{};
};

template <class T, class Bits>
void check_accuracy() {
  using Limits = std::numeric_limits<T>;
  WorstErrors<T> worst;
  Random random(1);
  const double reach = 1.01 * std::log(2.0) * (Limits::max_exponent + Limits::digits);
  for (int i = 0; i < 100'000; ++i) {
    worst.add(std::bit_cast<T>(static_cast<Bits>(random.bits())));
    worst.add(static_cast<T>((2 * random.fraction() - 1) * reach));
    worst.add(static_cast<T>(4 * random.fraction() - 2));
    worst.add(static_cast<T>(1 + std::ldexp(random.fraction() - 0.5, -(i % Limits::digits))));
  }
  // Where the argument reductions change over, and results overflow, go subnormal or vanish.
  for (int n = Limits::min_exponent - Limits::digits - 2; n <= Limits::max_exponent; ++n) {
    worst.add_neighbours(static_cast<T>(n * std::log(2.0L)));
    worst.add_neighbours(static_cast<T>((n + 0.5L) * std::log(2.0L)));
    worst.add_neighbours(std::ldexp(T{1}, n));
    worst.add_neighbours(std::ldexp(std::sqrt(T{2}), n));
  }
  worst.expect_within_2_ulp();
}

template <class T>
void check_special_values() {
  using Limits = std::numeric_limits<T>;
  constexpr T kInfinity = Limits::infinity();
  for (const T zero : {T{0}, -T{0}}) {
    EXPECT_EQ(detail::exp(zero), 1);
    EXPECT_EQ(detail::log(zero), -kInfinity);
  }
  for (const T huge : {Limits::max(), kInfinity}) {
    EXPECT_EQ(detail::exp(huge), kInfinity);
    EXPECT_EQ(detail::exp(-huge), 0);
    EXPECT_TRUE(std::isnan(detail::log(-huge)));
  }
  for (const T nan : {Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::signaling_NaN()}) {
    EXPECT_TRUE(std::isnan(detail::exp(nan)));
    EXPECT_TRUE(std::isnan(detail::scaled_exp<64>(nan)));
    EXPECT_TRUE(std::isnan(detail::log(nan)));
  }
  EXPECT_EQ(detail::log(kInfinity), kInfinity);
  EXPECT_EQ(detail::log(T{1}), 0);
  EXPECT_FALSE(std::signbit(detail::log(T{1})));
  EXPECT_TRUE(std::isnan(detail::log(-Limits::denorm_min())));
}

TEST(HostExpLog, FloatIsWithin2Ulp) { check_accuracy<float, std::uint32_t>(); }
TEST(HostExpLog, DoubleIsWithin2Ulp) { check_accuracy<double, std::uint64_t>(); }
TEST(HostExpLog, FloatSpecialValues) { check_special_values<float>(); }
TEST(HostExpLog, DoubleSpecialValues) { check_special_values<double>(); }

}  // namespace
}  // namespace axfold::test
