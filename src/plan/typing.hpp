// Which reducer, accumulator and result type a statistic gets, and which options it takes.
#pragma once

#include <cstdint>
#include <span>

#include "axfold/options.hpp"
#include "axfold/stat.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Gives `dtype` to the requests without one. Beside a mean, say, an argmax keeps its own type.
void share_dtype(DType dtype, std::span<Request> requests);

// Throws if the types or options do not suit the statistic, for sequences of `length`. The result's
// type is the request's; that of the options is not looked at.
Fold choose_fold(const Request& request, DType input, std::int64_t length, const Options& options);

// Throws if `correction` or `ord` is set and no fold uses it.
void check_options_are_used(std::span<const Fold> folds, const Options& options);

Wrapping choose_wrapping(DType input, const Options& options);

// Whether the fold adds that many numbers of that type, to that power, without rounding, and so in
// any order.
bool sums_exactly(const Fold& fold, DType values, std::int64_t length, int power = 1);

}  // namespace axfold::detail
