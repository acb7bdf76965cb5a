// Describes a call, and checks it against the reference bit for bit.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "axfold/options.hpp"
#include "support/data.hpp"
#include "support/hash.hpp"
#include "support/numbers.hpp"
#include "support/tensor.hpp"

namespace axfold::test {

inline constexpr std::array kAllStats{Stat::sum,    Stat::prod,          Stat::min,      Stat::max,
                                      Stat::argmin, Stat::argmax,        Stat::any,      Stat::all,
                                      Stat::count,  Stat::count_nonzero, Stat::mean,     Stat::var,
                                      Stat::std,    Stat::vector_norm,   Stat::logsumexp};

constexpr bool takes_initial(Stat stat) { return stat <= Stat::max; }
constexpr bool takes_weights(Stat stat) {
  return (Stat::mean <= stat && stat <= Stat::std) || stat == Stat::logsumexp || stat == Stat::sum;
}
constexpr bool needs_elements(Stat stat) { return Stat::min <= stat && stat <= Stat::argmax; }
constexpr bool is_defined(Stat stat, DType input) {
  return !is_complex(input) || (!needs_elements(stat) && stat != Stat::logsumexp);
}

// Whether `result` is a valid dtype option, for sequences of fewer than 2^15 elements.
bool may_give(Stat stat, DType input, DType result);

struct Geometry {
  Layout layout;
  Axes axes = Axes::all();
};

struct Weights {
  DType dtype;
  Layout layout;
};

struct Initial {
  DType dtype;
  Number value;
  bool on_device = false;
};

struct Offsets {
  std::vector<std::int64_t> values;
  DType dtype = DType::int64;
  std::int64_t stride = 1;

  [[nodiscard]] Array on_device() const;
};

struct Labels {
  std::vector<std::int64_t> values;
  std::int64_t groups;
  DType dtype = DType::int64;
  Layout layout = {{values.size()}};
};

struct Case {
  std::vector<Request> requests;
  DType dtype;
  Geometry geometry;
  bool keepdims = false;
  std::optional<Layout> where = std::nullopt;
  std::optional<Weights> weights = std::nullopt;
  std::optional<Initial> initial = std::nullopt;
  bool skipna = false;
  double correction = 0;
  double ord = 2;
  // Whether outputs are misaligned, with gaps, and in another order.
  bool scattered_out = false;
  // Whether each statistic also gets a call of its own.
  bool also_alone = false;
  // The call is made with each of these, on each kind of data.
  std::vector<int> threads = {0};
  std::vector<Data> data = {{Values::rough},    {Values::rough, true}, {Values::near_one, true},
                            {Values::ties},     {Values::zeros, true}, {Values::tiny},
                            {Values::any_scale}};
  std::uint64_t seed = 0;
  // The geometry then names one axis.
  std::optional<Offsets> offsets = std::nullopt;
  // Of many such slices, the reference gives a sample, and one thread of the CPU the others.
  std::optional<Prefixes> prefixes = std::nullopt;
  std::optional<Windows> windows = std::nullopt;
  std::optional<Labels> labels = std::nullopt;
};

// Reports the first difference as a test failure. Returns what Plan::explain said. With `results`,
// it adds them, and the data does not depend on base_seed().
std::string check(const Case& call, Hash* results = nullptr);

// Empty if every byte is the same, gaps included; else says where the first difference is.
std::string difference(Tensor& actual, Tensor& expected);

// A seeded permutation of the axes, with steps, reversals and padding. With `may_repeat`, strides
// may be zero or make elements overlap.
Layout random_layout(const Dims& shape, bool may_repeat, Random& random);

// Cuts most of an axis into tiny segments, or long ones, or a mix with some that are empty.
Offsets random_offsets(std::int64_t length, bool may_be_empty, Random& random);

}  // namespace axfold::test
