// Hashes that pin the bits of every floating-point reducer, on every device and for good. If one
// fails, results have changed: mend the code, not the table.
#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/hash.hpp"
#include "support/reference.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

constexpr std::array kFloats{DType::float8_e4m3fn, DType::float8_e5m2, DType::float16,
                             DType::bfloat16,      DType::float32,     DType::float64,
                             DType::complex64,     DType::complex128};

struct Golden {
  Stat stat;
  double ord;
  std::array<std::uint32_t, kFloats.size()> hashes;  // 0 where the statistic is not defined
};

// clang-format off
constexpr std::array<Golden, 13> kGolden{{
 {Stat::sum, 2,
  {0xB64514CB, 0x2A6DE75F, 0x6DBCC109, 0x2450C781, 0xF6205BAF, 0xE7A54D74, 0xA2AA009B, 0xDB6B33B7}},
 {Stat::prod, 2,
  {0x917E7706, 0x45E6D43E, 0x24E318FC, 0x6E1FA54E, 0xD8E54855, 0xF0512132, 0xE65843BD, 0xA560FC38}},
 {Stat::min, 2,
  {0x04CE988F, 0x333A5635, 0x53BEC60B, 0x8A4646DE, 0xA2CB0B94, 0xDB533B28, 0, 0}},
 {Stat::max, 2,
  {0xC60341CC, 0x5027BE42, 0xAC552AA2, 0xE57B6B04, 0xDC297E19, 0xEDB18149, 0, 0}},
 {Stat::argmin, 2,
  {0x21790600, 0x9F15F3D2, 0x5A8C269A, 0xC1B53A95, 0x5BCA7D8C, 0x96D166F8, 0, 0}},
 {Stat::argmax, 2,
  {0xE76CA192, 0x68609B45, 0x4F3A5528, 0x30A0AF93, 0xC2903C66, 0xB3B16F5D, 0, 0}},
 {Stat::mean, 2,
  {0xB0F1A6C0, 0x30A7FE73, 0xDD09631D, 0x7B6F5731, 0x3552186B, 0x96C6B8C3, 0xCEF3F04E, 0x95EEF15E}},
 {Stat::var, 2,
  {0x55865FF0, 0x8655EF4A, 0xB0A4B4C8, 0x3538C031, 0x053AC56E, 0x8CE9BFC7, 0xCC123773, 0xE114DCC0}},
 {Stat::std, 2,
  {0x16825B45, 0x1002E011, 0xEECC3BC0, 0xC6580988, 0x5042483C, 0x0DA4D9C9, 0x3375AE43, 0xE7D60747}},
 {Stat::vector_norm, 1,
  {0x8C5A20F6, 0x2611D694, 0x0086D468, 0xB6616F7A, 0xEFD7B900, 0x2C915969, 0x6CC5CE6F, 0x19DA5788}},
 {Stat::vector_norm, 2,
  {0x15765CEE, 0xC420DAB8, 0xB1A22C27, 0x48678064, 0x7E0832CF, 0xBF2B5EE3, 0x65868CEC, 0x49BC71D2}},
 {Stat::vector_norm, kMaxNorm,
  {0x099A1B72, 0x9FE0D6A2, 0x465BA877, 0xB4EFE702, 0xA525753A, 0xFFF325D1, 0xBD258CC7, 0x36D1E3BA}},
 {Stat::logsumexp, 2,
  {0x9D2A1995, 0xE8A5BABC, 0xA1BB3379, 0x5D4F454E, 0x0E38C7A7, 0xD04D932C, 0, 0}},
}};
// clang-format on

using Results = std::vector<Array>;
using Compute = Results (*)(const View&, const std::vector<Request>&, const Options&);

Results by_the_reference(const View& x, const std::vector<Request>& requests,
                         const Options& options) {
  Results results;
  for (const Request& request : requests) {
    results.emplace_back(reference::result_shape(x.shape(), options),
                         reference::result_dtype(request, x.dtype(), options));
    reference::reduce(request, x, options, results.back());
  }
  return results;
}

// A hash for each row of the table.
class Hashes {
 public:
  explicit Hashes(Compute compute) : compute_(compute) {}

  // One call for each order of norm.
  void add(const View& x, Options options) {
    for (const double ord : {2.0, 1.0, kMaxNorm}) {
      std::vector<Request> requests;
      std::vector<std::size_t> rows;
      for (std::size_t row = 0; row < kGolden.size(); ++row) {
        const Stat stat = kGolden[row].stat;
        if (kGolden[row].ord != ord || !is_defined(stat, x.dtype())) continue;
        // groups_test.cpp has the hash of weighted sums.
        if (options.weights && (!takes_weights(stat) || stat == Stat::sum)) continue;
        requests.emplace_back(stat);
        rows.push_back(row);
      }
      if (requests.empty()) continue;
      options.ord = ord;
      const Results results = compute_(x, requests, options);
      for (std::size_t i = 0; i < rows.size(); ++i) values_[rows[i]].add(results[i]);
      options.correction = 0;
    }
  }

  [[nodiscard]] std::uint32_t operator[](std::size_t row) const { return values_[row].value(); }

 private:
  Compute compute_;
  std::array<Hash, kGolden.size()> values_{};
};

void check_hashes(std::size_t column, Compute compute, Device where) {
  const DType dtype = kFloats[column];
  constexpr std::int64_t kLength = 1531;
  const Layout layout{{24, kLength}};
  Random random(column);
  Hashes hashes(compute);
  for (const Data data : {Data{Values::rough}, Data{Values::near_one}, Data{Values::tiny},
                          Data{Values::rough, true}, Data{Values::near_one, true}}) {
    Tensor values = Tensor::input(dtype, layout);
    Tensor weights = Tensor::input(real_part_of(dtype), layout);
    Tensor mask = Tensor::input(DType::boolean, layout);
    fill(values, data, kLength, random);
    fill(weights, {Values::weights}, kLength, random);
    fill(mask, {Values::rough}, kLength, random);
    const Array x = values.copy_to(where);
    const Array keep = mask.copy_to(where);
    const Array w = weights.copy_to(where);
    hashes.add(x, {.axes = {1}});
    hashes.add(x, {.axes = {1}, .where = keep, .skipna = true, .correction = 1});
    hashes.add(x, {.axes = {1}, .weights = w, .correction = 0.5});
  }
  for (std::size_t row = 0; row < kGolden.size(); ++row) {
    const auto& [stat, ord, pinned] = kGolden[row];
    EXPECT_EQ(is_defined(stat, dtype) ? hashes[row] : 0, pinned[column])
        << name_of(stat) << " (ord " << ord << ") of " << dtype << " on " << describe(where);
  }
}

AXFOLD_SWEEP_SUITE(GoldenHashes);

TEST_P(GoldenHashes, AreTheLibrarys) {
  for (const std::size_t column : share_of_indices(kFloats.size(), {kEvery, kEvery, 1})) {
    check_hashes(column, stats, device());
  }
}

TEST(HostGoldenHashes, AreTheReferences) {
  for (std::size_t column = 0; column < kFloats.size(); ++column) {
    check_hashes(column, by_the_reference, Device::cpu());
  }
}

}  // namespace
}  // namespace axfold::test
