// The elementary functions on the device, against the C library's in a wider type, and their bits.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <thread>

#include "axfold/axfold.hpp"
#include "support/device.hpp"
#include "support/hash.hpp"
#include "support/random.hpp"

namespace axfold::test {
namespace {

using Long = long double;

struct Elementary {
  const char* name;
  Expr (*ours)(const Expr&);
  double (*of_double)(double);
  Long (*of_long)(Long);
  // If one fails, results have changed: mend the code, not the table.
  std::array<std::uint32_t, 2> golden;
};

#define FUNCTION(name, exact, ...)                                                       \
  Elementary {                                                                           \
    #name, axfold::name, [](double x) { return exact; }, [](Long x) { return exact; }, { \
      __VA_ARGS__                                                                        \
    }                                                                                    \
  }

const std::array kFunctions{
    FUNCTION(exp, std::exp(x), 0x70971C61, 0x3AC9AAAC),
    FUNCTION(expm1, std::expm1(x), 0xC21FE41C, 0x53CB7042),
    FUNCTION(log, std::log(x), 0x3463B3E1, 0x9F4DF9CB),
    FUNCTION(log1p, std::log1p(x), 0x75BC372D, 0xA19CBEF8),
    FUNCTION(rsqrt, 1 / std::sqrt(x), 0x95B31A30, 0xA63A5A41),
    FUNCTION(sin, std::sin(x), 0x7BDA4311, 0xE9A3645A),
    FUNCTION(cos, std::cos(x), 0xBEAAE19B, 0x35A0850E),
    FUNCTION(tanh, std::tanh(x), 0xE0D35740, 0x4372FF7A),
    FUNCTION(sigmoid, 1 / (1 + std::exp(-x)), 0x0E91B657, 0x72539F9A),
    FUNCTION(erf, std::erf(x), 0x852E119A, 0x06672819),
};
constexpr std::array<std::uint32_t, 2> kGoldenPowers{0xD29188F1, 0xF1686041};

// Infinity counts as the value one step past the largest. NaNs, and an exact zero's sign, must
// agree.
template <class T, class Wider>
double error_in_ulps(T actual, Wider exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : HUGE_VAL;
  if (std::signbit(exact) != std::signbit(actual) || (std::isinf(exact) && actual != exact))
    return HUGE_VAL;
  const Wider beyond = Wider{2} * std::ldexp(T{1}, Limits::max_exponent - 1);
  exact = std::clamp(exact, -beyond, beyond);
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  const Wider error = std::abs(std::clamp<Wider>(actual, -beyond, beyond) - exact);
  return static_cast<double>(std::ldexp(error, Limits::digits - 1 - exponent));
}

template <class T>
std::vector<T> special_arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> all{Limits::quiet_NaN()};
  for (const T x : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{0.625}, T{1}, T{2}, T{2.5},
                    T{3}, T{4}, T{6}, T{0x1p17}, T{0x1p23} + 1, T{0x1p36}, T{0x1p52} + 1,
                    Limits::max(), Limits::infinity()}) {
    all.insert(all.end(), {x, -x});
  }
  return all;
}

// Made without the C library, whose last bits differ from one to another.
template <class T>
std::vector<T> arguments(int rounds, std::uint64_t seed) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  std::vector<T> all = special_arguments<T>();
  // The nearest to a multiple of pi / 2 that each type has.
  all.push_back(static_cast<T>(sizeof(T) == 4 ? 0x1.f37c8ap95 : 0x1.6ac5b262ca1ffp849));
  Random random(seed);
  for (int i = 0; i < rounds; ++i) {
    const double signed_fraction = 2 * random.fraction() - 1;
    all.push_back(std::bit_cast<T>(static_cast<Bits>(random.bits())));
    all.push_back(static_cast<T>(signed_fraction * 0.7 * (Limits::max_exponent + Limits::digits)));
    all.push_back(static_cast<T>(std::ldexp(2 * random.fraction() - 1, i % 8 - 3)));
    all.push_back(static_cast<T>((i % 2 == 0 ? 1 : -1) +
                                 std::ldexp(random.fraction() - 0.5, -(i % Limits::digits))));
    all.push_back(
        static_cast<T>(static_cast<double>(random.bits() >> (24 + i % 40)) * 0x1.921fb54442d18p0));
  }
  return all;
}

// The emulator has time for one kernel, so there a join that keeps its left side computes them all.
std::vector<Array> each_function_of(const Expr& x) {
  Exprs values;
  for (const Elementary& function : kFunctions) values.push_back(function.ours(x));
  if (on_emulator())
    return reduce(values, [](const Exprs& left, const Exprs&) { return left; }, {.axes = {}});
  std::vector<Array> results;
  for (const Expr& each : values) results.push_back(each.compute());
  return results;
}

template <class T>
void check_functions(const std::vector<T>& x, bool is_golden) {
  const std::vector<Array> results = each_function_of(to_device(x));
  for (std::size_t number = 0; number < kFunctions.size(); ++number) {
    const Elementary& function = kFunctions[number];
    const std::vector<T> y = results[number].to_vector<T>();
    std::pair<double, T> worst{};
    for (std::size_t i = 0; i < x.size(); ++i)
      worst = std::max(worst, {error_in_ulps(y[i], function.of_long(x[i])), x[i]});
    EXPECT_LE(worst.first, 2) << function.name << " of " << std::hexfloat << worst.second;
    testing::Test::RecordProperty(function.name + std::to_string(8 * sizeof(T)),
                                  std::to_string(worst.first));
    if (!is_golden) continue;
    EXPECT_EQ(Hash().add(results[number]).value(), function.golden[sizeof(T) / 8]) << function.name;
  }
}

template <class T>
void check_powers(const std::vector<T>& bases, bool is_golden) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x;
  std::vector<T> y;
  const auto add = [&](auto base, auto exponent) {
    x.push_back(static_cast<T>(base));
    y.push_back(static_cast<T>(exponent));
  };
  for (const T base : special_arguments<T>()) {
    for (const T exponent : special_arguments<T>()) add(base, exponent);
  }
  Random random(2);
  for (const T base : bases) {
    // Results from the least to the greatest, by a rough logarithm.
    const double size = std::abs(double{base});
    const double logarithm = size > 0.5 && size < 2 ? 1.4 * (size - 1) : std::logb(size) + 0.5;
    const double exponent =
        (2 * random.fraction() - 1) * (Limits::max_exponent + Limits::digits) / logarithm;
    add(base, base < 0 ? std::trunc(exponent) : exponent);
  }
  const Array result = pow(lazy(to_device(x)), to_device(y)).compute();
  const std::vector<T> powers = result.to_vector<T>();
  double worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Long exact = std::pow(Long{x[i]}, Long{y[i]});
    worst = std::max(worst, error_in_ulps(powers[i], exact));
    // A power that the type holds is exact.
    ASSERT_LE(error_in_ulps(powers[i], exact),
              static_cast<T>(exact) == exact && std::abs(y[i]) < 8 ? 0 : 4)
        << std::hexfloat << x[i] << " to the " << y[i] << " gives " << powers[i];
  }
  testing::Test::RecordProperty("pow" + std::to_string(8 * sizeof(T)), std::to_string(worst));
  if (!is_golden) return;
  EXPECT_EQ(Hash().add(result).value(), kGoldenPowers[sizeof(T) / 8]);
}

template <class T>
void check_all(int rounds, std::uint64_t seed, bool is_golden) {
  const std::vector<T> x = arguments<T>(rounds, seed);
  check_functions(x, is_golden);
  check_powers(x, is_golden);
}

TEST(GoldenFunctions, OfFloats) { check_all<float>(400, 1, true); }
TEST(GoldenFunctions, OfDoubles) { check_all<double>(400, 1, true); }
TEST(HostFunctions, OfFloatsAreAccurate) { check_all<float>(20'000, 2 + base_seed(), false); }
TEST(HostFunctions, OfDoublesAreAccurate) { check_all<double>(20'000, 2 + base_seed(), false); }
TEST(SlowFunctions, OfDoublesAreAccurate) { check_all<double>(2'000'000, 2 + base_seed(), false); }

TEST(HostFunctions, WholePowersThatFitAreExact) {
  std::vector<double> bases;
  for (int i = -250; i <= 250; ++i) bases.push_back(i);
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Expr x = cast(to_device(bases), dtype);
    EXPECT_TRUE(all(pow(x, 3.0) == x * x * x && pow(x * x, 0.5) == abs(x)).item<bool>())
        << name_of(dtype);
  }
}

// It prints each function's largest error, and a hash to compare between devices.
TEST(SlowFunctions, EveryFloatIsWithin2Ulp) {
  constexpr std::uint32_t kBatch = 1 << 22;
  for (const Elementary& function : kFunctions) {
    std::vector<std::pair<double, float>> worst((std::uint64_t{1} << 32) / kBatch);
    std::atomic<std::uint32_t> next = 0;
    std::atomic<std::uint32_t> hash = 0;
    const auto work = [&] {
      std::vector<float> x(kBatch);
      std::vector<float> y(kBatch);
      for (std::uint32_t batch = next++; batch < worst.size(); batch = next++) {
        for (std::uint32_t i = 0; i < kBatch; ++i) x[i] = std::bit_cast<float>(batch * kBatch + i);
        const Array result =
            Array::copy_of(function.ours(to_device(x)).compute({.threads = 1}), Device::cpu());
        const auto* found = static_cast<const float*>(result.data());
        std::uint32_t sum = 0;
        for (std::uint32_t i = 0; i < kBatch; ++i) {
          sum += std::bit_cast<std::uint32_t>(found[i]) * (2 * i + 1);
          const double exact = function.of_double(x[i]);
          if (std::bit_cast<std::uint32_t>(static_cast<float>(exact)) ==
              std::bit_cast<std::uint32_t>(found[i]))
            continue;
          worst[batch] = std::max(worst[batch], {error_in_ulps(found[i], exact), x[i]});
        }
        hash += sum * (2 * batch + 1);
      }
    };
    std::vector<std::thread> threads(std::thread::hardware_concurrency());
    for (std::thread& thread : threads) thread = std::thread(work);
    for (std::thread& thread : threads) thread.join();
    const auto [error, argument] = std::ranges::max(worst);
    std::printf("%s: %.3f ulp at %a, hash %08X\n", function.name, error, argument, hash.load());
    EXPECT_LE(error, 2) << function.name;
  }
}

#undef FUNCTION

}  // namespace
}  // namespace axfold::test
