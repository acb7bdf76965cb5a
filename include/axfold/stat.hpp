#pragma once

#include <cstdint>
#include <string_view>

#include "axfold/detail/host/export.hpp"

namespace axfold {

// A built-in statistic.
enum class Stat : std::uint8_t {
  sum,
  prod,
  min,
  max,
  argmin,
  argmax,
  any,
  all,
  count,
  count_nonzero,
  mean,
  var,
  std,
  vector_norm,
  logsumexp,
};

namespace detail {
inline constexpr unsigned kStatCount = static_cast<unsigned>(Stat::logsumexp) + 1;
}  // namespace detail

AXFOLD_API std::string_view name_of(Stat stat);

}  // namespace axfold
