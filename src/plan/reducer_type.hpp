// From a Fold, known at run time, to its reducer as a type and as source text.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "axfold/detail/reducers/initial.hpp"
#include "axfold/detail/reducers/masked.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "plan/fold.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {

// Whether the fold has a range-safe form that differs from its plain one. Integer products wrap.
constexpr bool can_leave_range(const ReducerRules& rules, bool is_integral, bool is_complex) {
  return rules.has(kMayLeaveRange) && (is_complex || !rules.has(kRealsStayInRange)) &&
         (!is_integral || rules.integers != IntegersAs::wrapping);
}

inline bool can_leave_range(const Fold& fold) {
  return fold.reducer < kReducerRules.size() &&
         can_leave_range(kReducerRules[fold.reducer], is_integral(fold.accumulator),
                         is_complex(fold.accumulator));
}

constexpr bool ignores_order(const ReducerRules& rules, bool is_integral) {
  return rules.has(kIgnoresOrder) || (rules.integers == IntegersAs::wrapping && is_integral);
}

inline Fold with_range_safety(Fold fold, bool is_wanted = true) {
  fold.is_range_safe = is_wanted && can_leave_range(fold);
  return fold;
}

// Row kRow of kReducers, over one accumulator type and inside its option wrappers.
template <std::size_t kRow, class Accumulator, Wrapping kWrapping, bool kRangeSafe = false>
struct ReducerType {
  static constexpr ReducerRules kRules = kReducerRules[kRow];
  using Lane = RealOf<Accumulator>;
  static constexpr bool kHasSafeForm =
      can_leave_range(kRules, Integer<Lane>, kIsComplex<Accumulator>);
  static constexpr bool kCanLeaveRange = kHasSafeForm && !kRangeSafe;

  // Whether the checks ever ask for this combination.
  static constexpr bool kExists = (!kIsComplex<Accumulator> || kRules.has(kTakesComplex)) &&
                                  (Floating<Lane> || kRules.integers == IntegersAs::exact ||
                                   (kRules.integers == IntegersAs::wrapping &&
                                    kSame<Lane, uint64> && kWrapping != Wrapping::weighted) ||
                                   (kRules.has(kSubtractsIntegers) && sizeof(Lane) == 8)) &&
                                  (kWrapping != Wrapping::weighted || kRules.has(kTakesWeights)) &&
                                  (!kRangeSafe || kHasSafeForm);

  // V is Lane or a SIMD vector of it. A Value of the reducer is made of one V for each of: the
  // real part, the imaginary part if complex, the weight if weighted, and the flag unless plain.
  template <class V, class I>
  static auto reducer_over() {
    using Row = std::tuple_element_t<kRow, std::remove_const_t<decltype(kReducers)>>;
    using Bare = typename Row::template Reducer<WithParts<Accumulator, V>, I>;
    if constexpr (kWrapping == Wrapping::weighted) {
      return std::type_identity<Masked<typename Bare::Weighted, V, I>>{};
    } else {
      using Inner = If<kRules.has(kTakesInitial), WithInitial<Bare>, Bare>;
      return std::type_identity<If<kWrapping == Wrapping::plain, Inner, Masked<Inner, V, I>>>{};
    }
  }

  template <class V, class I, class Plain = typename decltype(reducer_over<V, I>())::type>
  using Reducer = If<kRangeSafe, RangeSafe<Plain>, Plain>;
};

// ReducerType::Reducer over scalars, as source text; `index` names I.
inline std::string reducer_source(const Fold& fold, Wrapping wrapping, std::string_view index) {
  const ReducerRules& rules = kReducerRules[fold.reducer];
  auto source = text(rules.source_name, '<', source_name_of(fold.accumulator), ", ", index, '>');
  if (rules.has(kTakesInitial)) source = text("WithInitial<", source, '>');
  if (wrapping == Wrapping::weighted) source += "::Weighted";
  if (wrapping != Wrapping::plain) {
    source = text("Masked<", source, ", ", source_name_of(real_part_of(fold.accumulator)), ", ",
                  index, '>');
  }
  return fold.is_range_safe ? text("RangeSafe<", source, '>') : source;
}

template <std::size_t kRow, class Accumulator, class Visitor>
void visit_wrapping(const Fold& fold, Wrapping wrapping, const Visitor& visitor) {
  const auto visit_if = [&]<Wrapping kWrapping, bool kRangeSafe>() {
    using Candidate = ReducerType<kRow, Accumulator, kWrapping, kRangeSafe>;
    if constexpr (Candidate::kExists) {
      if (wrapping == kWrapping && fold.is_range_safe == kRangeSafe) visitor(Candidate{});
    }
  };
  [&]<Wrapping... kWrappings>() {
    (visit_if.template operator()<kWrappings, false>(), ...);
    (visit_if.template operator()<kWrappings, true>(), ...);
  }.template operator()<Wrapping::plain, Wrapping::masked, Wrapping::weighted>();
}

template <std::size_t kRow, class Visitor>
void visit_accumulator(const Fold& fold, Wrapping wrapping, const Visitor& visitor) {
  switch (fold.accumulator) {
    case DType::int32: return visit_wrapping<kRow, int32>(fold, wrapping, visitor);
    case DType::int64: return visit_wrapping<kRow, int64>(fold, wrapping, visitor);
    case DType::uint64: return visit_wrapping<kRow, uint64>(fold, wrapping, visitor);
    case DType::float32: return visit_wrapping<kRow, float>(fold, wrapping, visitor);
    case DType::float64: return visit_wrapping<kRow, double>(fold, wrapping, visitor);
    case DType::complex64: return visit_wrapping<kRow, Complex<float>>(fold, wrapping, visitor);
    default: return visit_wrapping<kRow, Complex<double>>(fold, wrapping, visitor);
  }
}

// Calls visitor(ReducerType<...>{}) for the fold.
template <class Visitor>
void visit_reducer_type(const Fold& fold, Wrapping wrapping, const Visitor& visitor) {
  [&]<std::size_t... kRows>(std::index_sequence<kRows...>) {
    ((fold.reducer == kRows ? visit_accumulator<kRows>(fold, wrapping, visitor) : void()), ...);
  }(std::make_index_sequence<kReducerRules.size()>{});
}

}  // namespace axfold::detail
