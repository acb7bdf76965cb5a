// One row for each built-in reducer. The checks and every back end work from this table.
#pragma once

#include <array>
#include <limits>
#include <string_view>
#include <tuple>

#include "axfold/detail/reducers/any_all.hpp"
#include "axfold/detail/reducers/arg.hpp"
#include "axfold/detail/reducers/count.hpp"
#include "axfold/detail/reducers/logsumexp.hpp"
#include "axfold/detail/reducers/mean.hpp"
#include "axfold/detail/reducers/min_max.hpp"
#include "axfold/detail/reducers/norm.hpp"
#include "axfold/detail/reducers/prod.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "axfold/detail/reducers/variance.hpp"
#include "axfold/stat.hpp"

namespace axfold::detail {

// What integer input accumulates as. Floats always accumulate as float32 or float64.
enum class IntegersAs {
  wrapping,  // uint64
  exact,     // the first of int32, int64 and uint64 that holds every value
  floating,  // float64
};

enum class Yields {
  value,      // of the accumulator's kind
  magnitude,  // real, even for complex input
  position,
  count,
  truth,
};

// What a reducer accepts or needs, as bits.
enum Feature : unsigned {
  kTakesComplex = 1U << 0,
  kTakesInitial = 1U << 1,
  kTakesWeights = 1U << 2,
  kTakesCorrection = 1U << 3,
  kNeedsElements = 1U << 4,  // an empty sequence has no result but `initial`
  kIgnoresOrder = 1U << 5,   // every order of the elements gives the same bits
  // With floats, a step may leave their range; and its state shows whether one did. See range.hpp.
  kMayLeaveRange = 1U << 6,
  kShowsRange = 1U << 7,
  kSubtractsIntegers = 1U << 8,  // those of 64 bits are not converted first, which would round them
  kRealsStayInRange = 1U << 9,
};

struct ReducerRules {
  std::string_view source_name;
  Stat stat;
  std::string_view name;  // of the statistic
  IntegersAs integers;
  Yields yields;
  unsigned features = 0;
  double ord = 0;  // the order that selects this row, where a statistic has several

  [[nodiscard]] constexpr bool has(Feature feature) const { return (features & feature) != 0; }
};

template <template <class V, class I> class R>
struct ReducerRow {
  template <class V, class I>
  using Reducer = R<V, I>;
  ReducerRules rules;
};

consteval auto make_reducer_table() {
  using enum IntegersAs;
  using enum Yields;
  constexpr unsigned kNorm = kTakesComplex | kMayLeaveRange | kShowsRange;
  constexpr unsigned kMoment = kNorm | kTakesWeights;
  constexpr unsigned kSpread = kMoment | kTakesCorrection | kSubtractsIntegers;
  constexpr unsigned kTotal = kTakesComplex | kTakesInitial;
  constexpr unsigned kExtreme = kTakesInitial | kNeedsElements | kIgnoresOrder;
  constexpr unsigned kTally = kTakesComplex | kIgnoresOrder;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return std::tuple{
      ReducerRow<Sum>{{"Sum", Stat::sum, "sum", wrapping, value, kTotal | kTakesWeights}},
      ReducerRow<Prod>{{"Prod", Stat::prod, "prod", wrapping, value, kTotal | kMayLeaveRange}},
      ReducerRow<Min>{{"Min", Stat::min, "min", exact, value, kExtreme}},
      ReducerRow<Max>{{"Max", Stat::max, "max", exact, value, kExtreme}},
      ReducerRow<Argmin>{{"Argmin", Stat::argmin, "argmin", exact, position, kNeedsElements}},
      ReducerRow<Argmax>{{"Argmax", Stat::argmax, "argmax", exact, position, kNeedsElements}},
      ReducerRow<Any>{{"Any", Stat::any, "any", exact, truth, kTally}},
      ReducerRow<All>{{"All", Stat::all, "all", exact, truth, kTally}},
      ReducerRow<Count>{{"Count", Stat::count, "count", exact, count, kTally}},
      ReducerRow<CountNonzero>{
          {"CountNonzero", Stat::count_nonzero, "count_nonzero", exact, count, kTally}},
      ReducerRow<Mean>{{"Mean", Stat::mean, "mean", floating, value, kMoment}},
      ReducerRow<Var>{{"Var", Stat::var, "var", floating, magnitude, kSpread}},
      ReducerRow<Std>{{"Std", Stat::std, "std", floating, magnitude, kSpread}},
      ReducerRow<Norm1>{{"Norm1", Stat::vector_norm, "vector_norm", floating, magnitude,
                         kNorm | kRealsStayInRange, 1}},
      ReducerRow<Norm2>{{"Norm2", Stat::vector_norm, "vector_norm", floating, magnitude, kNorm, 2}},
      ReducerRow<NormInf>{{"NormInf", Stat::vector_norm, "vector_norm", floating, magnitude,
                           kTakesComplex, kInfinity}},
      ReducerRow<Logsumexp>{
          {"Logsumexp", Stat::logsumexp, "logsumexp", floating, value, kTakesWeights}},
  };
}

inline constexpr auto kReducers = make_reducer_table();

inline constexpr auto kReducerRules =
    std::apply([](const auto&... row) { return std::array{row.rules...}; }, kReducers);

}  // namespace axfold::detail
