// What the CPU knows of each statistic. None of it changes a bit, and one without a row is right
// with the defaults.
#pragma once

#include <optional>

#include "cpu/kernels/leaves.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail::cpu {

// Which inputs get leaves that convert as they load. Those cost code for every stored type, and pay
// where the statistic is common, a trip through a tile would show.
enum class Fusing { none, reals, reals_and_complex, bytes };

struct CpuRules {
  Stat stat{};
  double ord = 0;
  // Whose leaves lift and join as this one's would. A sum's serve only while its state is one.
  std::optional<Stat> folds_as{};
  Fusing fusing = Fusing::none;
  Condensed condensed = Condensed::never;
  double work_per_byte = 0;  // of the accumulator, where that is more than a sum's 1 an element
  bool reads_differences = false;

  [[nodiscard]] constexpr bool is_a_sum() const { return folds_as.value_or(stat) == Stat::sum; }
};

// For each row of kReducerRules.
inline constexpr auto kCpuRules = [] {
  using enum Fusing;
  constexpr CpuRules kRows[] = {
      {.stat = Stat::sum, .fusing = reals_and_complex, .condensed = Condensed::to_sum},
      {.stat = Stat::min, .fusing = reals, .condensed = Condensed::to_min},
      {.stat = Stat::max, .fusing = reals, .condensed = Condensed::to_max},
      {.stat = Stat::argmin, .fusing = reals, .work_per_byte = 1.5},
      {.stat = Stat::argmax, .fusing = reals, .work_per_byte = 1.5},
      {.stat = Stat::any, .condensed = Condensed::to_max_bits},
      {.stat = Stat::all, .condensed = Condensed::to_min_bits},
      {.stat = Stat::count_nonzero, .fusing = bytes},
      {.stat = Stat::mean, .folds_as = Stat::sum, .condensed = Condensed::to_sum},
      {.stat = Stat::var, .fusing = reals, .work_per_byte = 1.5},
      {.stat = Stat::std, .folds_as = Stat::var, .work_per_byte = 1.5},
      {.stat = Stat::vector_norm,
       .ord = 2,
       .fusing = reals,
       .condensed = Condensed::to_sum_of_squares,
       .reads_differences = true},
      {.stat = Stat::logsumexp, .fusing = reals, .work_per_byte = 6},
  };
  std::array<CpuRules, kReducerRules.size()> rules;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    rules[i].stat = kReducerRules[i].stat;
    for (const CpuRules& row : kRows) {
      if (row.stat == rules[i].stat && row.ord == kReducerRules[i].ord) rules[i] = row;
    }
  }
  return rules;
}();

// The row whose leaves fold for this one.
consteval std::size_t folding_row(std::size_t row, bool has_own_state) {
  const CpuRules& rules = kCpuRules[row];
  if (!rules.folds_as || (rules.is_a_sum() && has_own_state)) return row;
  while (kCpuRules[row].stat != *rules.folds_as) --row;
  return row;
}

}  // namespace axfold::detail::cpu
