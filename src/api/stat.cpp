#include "axfold/stat.hpp"

#include "base/fail.hpp"
#include "plan/reducer_table.hpp"

namespace axfold {

std::string_view name_of(Stat stat) {
  static_assert(static_cast<unsigned>(detail::kReducerRules.back().stat) + 1 == detail::kStatCount);
  for (const detail::ReducerRules& rules : detail::kReducerRules) {
    if (rules.stat == stat) return rules.name;
  }
  detail::fail(Error::Kind::value, static_cast<int>(stat), " is not a value of Stat");
}

}  // namespace axfold
