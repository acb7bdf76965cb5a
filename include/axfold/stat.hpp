#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "axfold/detail/export.hpp"
#include "axfold/dtype.hpp"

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

AXFOLD_API std::string_view name_of(Stat stat);

// One of several statistics asked for together. Its `dtype` overrides the one in Options.
struct Request {
  // NOLINTNEXTLINE(google-explicit-constructor): written as {Stat::min, Stat::max}
  Request(Stat stat_, std::optional<DType> dtype_ = {}) : stat(stat_), dtype(dtype_) {}

  Stat stat;
  std::optional<DType> dtype;
};

}  // namespace axfold
