// Vectors give the bits of single numbers, on each instruction set.
#include <limits>
#include <map>
#include <numeric>
#include <random>

#include "cpu/kernels/value.hpp"
#include "lanewise.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {

#define AXFOLD_DECLARE_LANEWISE(target)                    \
  namespace target {                                       \
  template <class T>                                       \
  void lanewise(Operation, const T*, const T*, T*, int64); \
  }
AXFOLD_DECLARE_LANEWISE(baseline)
AXFOLD_DECLARE_LANEWISE(avx2)
AXFOLD_DECLARE_LANEWISE(avx512)
AXFOLD_DECLARE_LANEWISE(neon)

namespace {

class Packs : public OnEachTarget {};
AXFOLD_TEST_ON_EACH_TARGET(Packs);

template <class T>
Lanewise<T> lanewise_on([[maybe_unused]] const std::string& target) {
#if defined(__x86_64__)
#if !defined(AXFOLD_WITHOUT_AVX512)
  if (target == "avx512") return avx512::lanewise<T>;
#endif
  return target == "avx2" ? avx2::lanewise<T> : baseline::lanewise<T>;
#else
  return neon::lanewise<T>;
#endif
}

template <class T>
auto comparable(T x) {
  if constexpr (Floating<T>) {
    return to_bits(canonical(x));
  } else {
    return x;
  }
}

template <class T>
void check_arithmetic(const std::string& target) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special{0,
                         1,
                         Limits::denorm_min(),
                         Limits::min(),
                         Limits::max(),
                         Limits::infinity(),
                         Limits::quiet_NaN(),
                         Limits::signaling_NaN()};
  for (const T x : std::vector(special)) special.push_back(-x);
  std::vector<T> a;
  std::vector<T> b;
  for (const T x : special) {
    a.insert(a.end(), special.size(), x);
    b.insert(b.end(), special.begin(), special.end());
  }
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): failures must repeat
  const auto any_bits = [&] { return from_bits(static_cast<decltype(to_bits(T{}))>(random())); };
  std::uniform_real_distribution<T> exponent(ExpLogConstants<T>::kExpLowest,
                                             ExpLogConstants<T>::kExpHighest);
  for (int i = 0; i < 1 << 14; ++i) {
    a.insert(a.end(), {any_bits(), exponent(random)});
    b.insert(b.end(), {any_bits(), exponent(random)});
  }

  std::vector<T> results(a.size());
  for (int number = 0; number <= static_cast<int>(Operation::compare); ++number) {
    const auto operation = static_cast<Operation>(number);
    lanewise_on<T>(target)(operation, a.data(), b.data(), results.data(), std::ssize(a));
    for (std::size_t i = 0; i < a.size(); ++i) {
      ASSERT_EQ(comparable(results[i]), comparable(apply(operation, a[i], b[i])))
          << "operation " << number << " of " << a[i] << " and " << b[i];
    }
  }
}

// Highway falls back in silence when a compiler flag is missing.
TEST_P(Packs, AreAsWideAsTheirName) {
  const std::map<std::string, int> least{{"baseline", 1}, {"neon", 4}, {"avx2", 8}, {"avx512", 16}};
  EXPECT_GE(target().lanes_of_32_bits, least.at(GetParam()));
}

TEST_P(Packs, FloatArithmetic) { check_arithmetic<float>(GetParam()); }
TEST_P(Packs, DoubleArithmetic) { check_arithmetic<double>(GetParam()); }

// Every 16-bit pattern, then random ones.
std::vector<uint16> patterns() {
  std::vector<uint16> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): failures must repeat
  for (int i = 0; i < 1 << 14; ++i) all.push_back(static_cast<uint16>(random()));
  return all;
}

template <class T, class Stored>
void check_conversion(const Target& target, DType stored) {
  const std::vector<uint16> reader = patterns();
  const auto* from = reinterpret_cast<const std::byte*>(reader.data());
  const int64 bytes = 2 * std::ssize(reader);
  constexpr int64 kSize = sizeof(Stored);
  for (const int64 step : {kSize, 2 * kSize}) {
    std::vector<T> results(static_cast<std::size_t>(bytes / step));
    target.copiers(stored, dtype_of<T>)
        .convert({from, 1, 0, std::ssize(results), step, from + bytes, 0,
                  reinterpret_cast<std::byte*>(results.data()), 0});
    for (int64 i = 0; i < std::ssize(results); ++i) {
      ASSERT_EQ(comparable(results[static_cast<std::size_t>(i)]),
                comparable(convert<T>(read<Stored>(from + i * step))))
          << name_of(stored) << " to " << name_of(dtype_of<T>) << ", element " << i;
    }
  }
}

TEST_P(Packs, Conversions) {
  for (int number = 0; number <= static_cast<int>(DType::float64); ++number) {
    const auto stored = static_cast<DType>(number);
    visit_dtype(stored, [&]<class Stored>(std::type_identity<Stored>) {
      if constexpr (!kIsComplex<Stored>) {
        check_conversion<float, Stored>(target(), stored);
        check_conversion<double, Stored>(target(), stored);
      }
      if constexpr (Integer<Stored> || kSame<Stored, Boolean>) {
        check_conversion<int32, Stored>(target(), stored);
        check_conversion<uint64, Stored>(target(), stored);
      }
    });
  }
}

// Each row repeats one pattern, which a condenser compares and a fused leaf widens.
TEST_P(Packs, EveryHalfInRows) {
  std::vector<uint16> rows;
  for (const uint16 pattern : patterns()) rows.insert(rows.end(), kRowBatch, pattern);
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const View input =
        View::from_bytes(rows.data(), dtype, {std::ssize(rows) / kRowBatch, kRowBatch});
    const Options options{.axes = {1}, .dtype = DType::float32};
    const auto expect_plain = [&](Stat stat, const Array& actual) {
      const auto expected = plain_fold(stat, input, options);
      EXPECT_EQ(std::memcmp(actual.data(), expected.data(), expected.size()), 0) << name_of(dtype);
    };
    expect_plain(Stat::max, max(input, options));
    expect_plain(Stat::sum, sum(input, options));
  }
}

// Every upper half of a float, with lower halves at and around the ties of both types.
TEST_P(Packs, NarrowedResults) {
  std::vector<uint32> floats;
  for (const uint16 upper : patterns()) {
    for (const uint32 lower : {0x0U, 0x1000U, 0x3000U, 0x7FFFU, 0x8000U, 0x9001U}) {
      floats.push_back(uint32{upper} << 16 | lower);
    }
  }
  const auto check = [&]<class Narrow>(DType dtype) {
    const Storer store = primitives_of(target()).storer(dtype);
    std::vector<Narrow> results(floats.size());
    store({reinterpret_cast<std::byte*>(results.data()), 1, 0, std::ssize(floats), 2, false},
          {reinterpret_cast<const std::byte*>(floats.data()), 0, kStepElements * 4, 0});
    for (std::size_t i = 0; i < floats.size(); ++i) {
      ASSERT_EQ(results[i].bits, Narrow(bit_cast<float>(floats[i])).bits) << floats[i];
    }
  };
  check.operator()<float16>(DType::float16);
  check.operator()<bfloat16>(DType::bfloat16);
}

}  // namespace
}  // namespace axfold::detail::cpu
