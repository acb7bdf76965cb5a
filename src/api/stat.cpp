#include "axfold/stat.hpp"

#include <array>

#include "base/fail.hpp"

namespace axfold {

std::string_view name_of(Stat stat) {
  // In the order of the enumeration.
  static constexpr std::array kNames{"sum",    "prod", "min", "max",         "argmin",
                                     "argmax", "any",  "all", "count",       "count_nonzero",
                                     "mean",   "var",  "std", "vector_norm", "logsumexp"};
  static_assert(kNames.size() == detail::kStatCount);
  const auto index = static_cast<std::size_t>(stat);
  if (index >= kNames.size()) detail::fail(Error::Kind::value, index, " is not a value of Stat");
  return kNames[index];
}

}  // namespace axfold
