#include "plan/typing.hpp"

#include <algorithm>
#include <cmath>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

std::size_t find_reducer(Stat stat, double ord) {
  const auto* rules = std::ranges::find_if(kReducerRules, [&](const ReducerRules& row) {
    return row.stat == stat && (row.ord == 0 || row.ord == ord);
  });
  if (rules == kReducerRules.end()) fail(value, "ord is ", ord, "; expected 1, 2 or inf");
  return static_cast<std::size_t>(rules - kReducerRules.begin());
}

// The type of the values once weights have joined them.
DType promote(DType input, const ReducerRules& rules, const Options& options) {
  if (options.weights) {
    const DType weights = options.weights->dtype();
    if (is_complex(weights)) fail(type, "weights have type ", weights, "; expected a real type");
    if (!is_integral(input) || !is_integral(weights)) input = promote_inexact(input, weights);
  }
  if (is_integral(input) && (options.weights || rules.integers == IntegersAs::floating))
    return DType::float64;
  return is_float8(input) ? DType::float32 : input;
}

DType default_result(DType values, const ReducerRules& rules) {
  switch (rules.yields) {
    case Yields::truth: return DType::boolean;
    case Yields::position:
    case Yields::count: return DType::int64;
    case Yields::magnitude: return real_part_of(values);
    case Yields::value: break;
  }
  if (!is_integral(values) || rules.integers != IntegersAs::wrapping) return values;
  return category_of(values) == Category::unsigned_integer ? DType::uint64 : DType::int64;
}

// A position or count must fit; -1, for no position, needs a sign.
void check_index_type(DType result, const ReducerRules& rules, std::int64_t length) {
  const bool is_position = rules.yields == Yields::position;
  const bool is_signed = category_of(result) == Category::signed_integer;
  if (!is_signed && (is_position || category_of(result) != Category::unsigned_integer)) {
    fail(type, "dtype is ", result, "; expected ", is_position ? "a signed" : "an",
         " integer type");
  }
  const std::int64_t largest = is_position ? length - 1 : length;
  const std::size_t value_bits = 8 * size_of(result) - (is_signed ? 1 : 0);
  if (value_bits < 63 && largest >= std::int64_t{1} << value_bits) {
    fail(value, "the result may reach ", largest, ", which does not fit in ", result,
         "; expected a wider dtype");
  }
}

void check_result(DType result, DType natural, const ReducerRules& rules, std::int64_t length) {
  if (result == natural) return;
  if (rules.yields == Yields::position || rules.yields == Yields::count) {
    check_index_type(result, rules, length);
  } else if (rules.yields == Yields::truth) {
    fail(type, "dtype is ", result, "; expected bool");
  } else if (is_float8(result)) {
    fail(type, "dtype is ", result, ", which is an input type only; expected a wider one");
  } else if (result == DType::boolean || (!is_integral(natural) && is_integral(result)) ||
             (is_complex(natural) && !is_complex(result))) {
    fail(type, "dtype is ", result, ", but the result is ", natural, "; expected ",
         is_complex(natural) ? "a complex" : (is_integral(natural) ? "a number" : "a floating"),
         " type");
  }
}

DType choose_accumulator(DType values, DType result, const ReducerRules& rules) {
  if (!is_integral(values)) {
    const bool wide =
        real_part_of(values) == DType::float64 || real_part_of(result) == DType::float64;
    if (is_complex(values)) return wide ? DType::complex128 : DType::complex64;
    return wide ? DType::float64 : DType::float32;
  }
  if (!is_integral(result)) return DType::float64;
  if (rules.integers == IntegersAs::wrapping || values == DType::uint64) return DType::uint64;
  // A wider result can hold a wider initial value.
  const DType widest = rules.yields == Yields::value && size_of(result) >= 4 ? result : values;
  const auto fits_int32 = [](DType dtype) { return size_of(dtype) < 4 || dtype == DType::int32; };
  if (fits_int32(values) && fits_int32(widest)) return DType::int32;
  return widest == DType::uint64 && category_of(values) != Category::signed_integer ? DType::uint64
                                                                                    : DType::int64;
}

void check_has_result(const ReducerRules& rules, DType accumulator, std::int64_t length,
                      const Options& options) {
  if (!rules.has(kNeedsElements)) return;
  if (length == 0) {
    fail(value, "the reduced axes have 0 elements, so there is no ", name_of(rules.stat),
         "; expected at least 1", rules.has(kTakesInitial) ? ", or an initial value" : "");
  }
  if (options.where && rules.has(kTakesInitial) && is_integral(accumulator)) {
    fail(value, "where may leave out every element, and an integer ", name_of(rules.stat),
         " has no NaN to give then; expected an initial value");
  }
}

}  // namespace

void share_dtype(DType dtype, std::span<Request> requests) {
  const auto yields_number = [](const Request& request) {
    const Yields yields = kReducerRules[find_reducer(request.stat, 2)].yields;
    return yields == Yields::value || yields == Yields::magnitude;
  };
  const bool any_number = std::ranges::any_of(requests, yields_number);
  for (Request& request : requests) {
    if (!request.dtype && (!any_number || yields_number(request))) request.dtype = dtype;
  }
}

Fold choose_fold(const Request& request, DType input, std::int64_t length, const Options& options) {
  const std::string_view name = name_of(request.stat);
  const std::size_t reducer = find_reducer(request.stat, options.ord);
  const ReducerRules& rules = kReducerRules[reducer];
  if (is_complex(input) && !rules.has(kTakesComplex)) {
    fail(type, name, " is not defined for ", input, "; expected a real type");
  }
  const bool has_initial = request.initial || options.initial;
  if (has_initial && !rules.has(kTakesInitial)) {
    fail(value, name, " takes no initial value; sum, prod, min and max do");
  }
  if (options.weights && !rules.has(kTakesWeights)) {
    fail(value, name, " takes no weights; sum, mean, var, std and logsumexp do");
  }
  if (options.weights && has_initial)
    fail(value, "weights and initial are both given; expected one");

  const DType values = promote(input, rules, options);
  const DType natural = default_result(values, rules);
  const DType result = request.dtype.value_or(natural);
  check_result(result, natural, rules, length);
  const bool stays_integer =
      rules.has(kSubtractsIntegers) && is_integral(input) && size_of(input) == 8;
  const DType accumulator = stays_integer ? input : choose_accumulator(values, result, rules);
  if (!has_initial) check_has_result(rules, accumulator, length, options);
  return {reducer, accumulator, result};
}

void check_options_are_used(std::span<const Fold> folds, const Options& options) {
  bool takes_correction = false;
  bool takes_ord = false;
  for (const Fold& fold : folds) {
    takes_correction |= kReducerRules[fold.reducer].has(kTakesCorrection);
    takes_ord |= kReducerRules[fold.reducer].ord != 0;
  }
  if (!std::isfinite(options.correction)) {
    fail(value, "correction is ", options.correction, "; expected a finite number");
  }
  if (options.correction != 0 && !takes_correction) {
    fail(value, "correction is ", options.correction, ", but only var and std take one");
  }
  if (options.ord != 2 && !takes_ord) {
    fail(value, "ord is ", options.ord, ", but only vector_norm takes one");
  }
}

bool sums_exactly(const Fold& fold, DType values, std::int64_t length, int power) {
  if (is_integral(fold.accumulator)) return true;
  const auto bits = power * static_cast<int>(8 * size_of(values));
  return is_integral(values) && fold.accumulator == DType::float64 && bits < 53 &&
         length <= std::int64_t{1} << (53 - bits);
}

Wrapping choose_wrapping(DType input, const Options& options) {
  if (options.weights) return Wrapping::weighted;
  const bool skips_nans = options.skipna && !is_integral(input);
  return options.where || skips_nans ? Wrapping::masked : Wrapping::plain;
}

}  // namespace axfold::detail

std::string_view axfold::name_of(Stat stat) {
  static_assert(static_cast<unsigned>(detail::kReducerRules.back().stat) + 1 == detail::kStatCount);
  for (const detail::ReducerRules& rules : detail::kReducerRules) {
    if (rules.stat == stat) return rules.name;
  }
  detail::fail(Error::Kind::value, static_cast<int>(stat), " is not a value of Stat");
}
