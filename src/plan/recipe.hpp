// From a Fold, known at run time, to its reducer as a type and as source text.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "plan/fold.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {

// Row kRow of kReducers, over one accumulator type and inside its option wrappers.
template <std::size_t kRow, class Accumulator, Wrapping kWrapping>
struct Recipe {
  static constexpr ReducerRules kRules = kReducerRules[kRow];
  using Lane = RealOf<Accumulator>;

  // Whether the checks ever ask for this combination.
  static constexpr bool kExists =
      (!kIsComplex<Accumulator> || kRules.has(kTakesComplex)) &&
      (Floating<Lane> || kRules.integers == IntegersAs::exact ||
       (kRules.integers == IntegersAs::wrapping && kSame<Lane, uint64>)) &&
      (kWrapping != Wrapping::weighted || kRules.has(kTakesWeights));

  // V is Lane or a SIMD vector of it. A Value of the reducer is made of one V for each of: the
  // real part, the imaginary part if complex, the weight if weighted, and the flag unless plain.
  template <class V, class I>
  struct Over {
    using Row = std::tuple_element_t<kRow, std::remove_const_t<decltype(kReducers)>>;
    using Bare = typename Row::template Reducer<If<kIsComplex<Accumulator>, Complex<V>, V>, I>;
    using Plain = If<kRules.has(kTakesInitial), WithInitial<Bare>, Bare>;
    using Inner = If<kWrapping == Wrapping::weighted, Weighted<Plain>, Plain>;
    using Reducer = If<kWrapping == Wrapping::plain, Plain, Masked<Inner, V, I>>;
  };

  template <class V, class I>
  using Reducer = typename Over<V, I>::Reducer;
};

// Recipe::Reducer over scalars, as source text; `index` names I.
inline std::string reducer_source(const Fold& fold, Wrapping wrapping, std::string_view index) {
  const ReducerRules& rules = kReducerRules[fold.reducer];
  auto source = text(rules.source_name, '<', source_name_of(fold.accumulator), ", ", index, '>');
  if (rules.has(kTakesInitial)) source = text("WithInitial<", source, '>');
  if (wrapping == Wrapping::weighted) source = text("Weighted<", source, '>');
  if (wrapping == Wrapping::plain) return source;
  return text("Masked<", source, ", ", source_name_of(real_part_of(fold.accumulator)), ", ", index,
              '>');
}

template <std::size_t kRow, class Accumulator, class Visitor>
void visit_wrapping(Wrapping wrapping, const Visitor& visitor) {
  const auto visit_if = [&]<Wrapping kWrapping>() {
    if constexpr (Recipe<kRow, Accumulator, kWrapping>::kExists) {
      if (wrapping == kWrapping) visitor(Recipe<kRow, Accumulator, kWrapping>{});
    }
  };
  visit_if.template operator()<Wrapping::plain>();
  visit_if.template operator()<Wrapping::masked>();
  visit_if.template operator()<Wrapping::weighted>();
}

template <std::size_t kRow, class Visitor>
void visit_accumulator(DType accumulator, Wrapping wrapping, const Visitor& visitor) {
  switch (accumulator) {
    case DType::int32: return visit_wrapping<kRow, int32>(wrapping, visitor);
    case DType::int64: return visit_wrapping<kRow, int64>(wrapping, visitor);
    case DType::uint64: return visit_wrapping<kRow, uint64>(wrapping, visitor);
    case DType::float32: return visit_wrapping<kRow, float>(wrapping, visitor);
    case DType::float64: return visit_wrapping<kRow, double>(wrapping, visitor);
    case DType::complex64: return visit_wrapping<kRow, Complex<float>>(wrapping, visitor);
    default: return visit_wrapping<kRow, Complex<double>>(wrapping, visitor);
  }
}

// Calls visitor(Recipe<...>{}) for the fold.
template <class Visitor>
void visit_recipe(const Fold& fold, Wrapping wrapping, const Visitor& visitor) {
  [&]<std::size_t... kRows>(std::index_sequence<kRows...>) {
    ((fold.reducer == kRows ? visit_accumulator<kRows>(fold.accumulator, wrapping, visitor)
                            : void()),
     ...);
  }(std::make_index_sequence<kReducerRules.size()>{});
}

}  // namespace axfold::detail
