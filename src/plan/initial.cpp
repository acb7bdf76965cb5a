#include "plan/initial.hpp"

#include <array>
#include <cmath>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "plan/checks.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

// Holds every integer and real value exactly, on x86-64 and on AArch64. Floats must not go by way
// of it: x86-64 rounds that by a mode of its own.
using Exact = long double;

// The other factors could bring such a value back into range.
void check_keeps_its_digits(Complex<double> initial) {
  const double size = std::max(std::abs(initial.re), std::abs(initial.im));
  if (!std::isfinite(size) || std::isnormal(convert<float>(size)) || convert<float>(size) == size)
    return;
  fail(value, "initial has magnitude ", size,
       "; expected one in the range of float32, or a dtype of 64 bits");
}

struct IntegerLimits {
  Exact lowest;
  Exact highest;
};

IntegerLimits limits_of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  const Exact values = std::ldexp(Exact{1}, 8 * static_cast<int>(size_of(dtype)));
  if (category_of(dtype) == Category::unsigned_integer) return {0, values - 1};
  return {-values / 2, values / 2 - 1};
}

bool holds(DType dtype, IntegerLimits wanted) {
  const IntegerLimits limits = limits_of(dtype);
  return limits.lowest <= wanted.lowest && wanted.highest <= limits.highest;
}

void check_fits(Exact number, DType result) {
  if (std::trunc(number) != number || !holds(result, {number, number})) {
    fail(value, "initial is ", number, "; expected an integer that ", result, " can hold");
  }
}

}  // namespace

void set_initial(const View& initial, const Fold& fold, Device device, Destination& destination) {
  if (initial.rank() != 0) {
    fail(value, "initial has shape ", initial.shape(), "; expected a scalar or shape ()");
  }
  if (is_complex(initial.dtype()) && !is_complex(fold.accumulator)) {
    fail(type, "initial has type ", initial.dtype(), "; expected a real type, as the input's is");
  }
  Parameters& parameters = destination.parameters;
  parameters.has_initial = true;
  // Sums and products wrap, but min and max would be led astray by a value that had.
  const bool wraps =
      fold.reducer != kNoReducer && kReducerRules[fold.reducer].integers == IntegersAs::wrapping;
  const std::array must_fit{fold.result, wraps ? fold.result : fold.accumulator};

  if (initial.device() != Device::cpu()) {
    check_device(initial, device, "initial");
    for (const DType dtype : must_fit) {
      if (is_integral(dtype) &&
          (!is_integral(initial.dtype()) || !holds(dtype, limits_of(initial.dtype())))) {
        fail(type, "initial has type ", initial.dtype(), " and is on a GPU, where its value",
             " cannot be checked; expected a type that ", dtype, " can hold");
      }
    }
    destination.device_initial = {initial.data(), initial.dtype()};
    return;
  }

  const DefaultFloatEnvironment environment;
  if (is_integral(fold.accumulator)) {
    const Exact re = read_as<Exact>(initial).re;
    for (const DType dtype : must_fit) check_fits(re, dtype);
    const auto bits =
        re < 0 ? static_cast<uint64>(static_cast<int64>(re)) : static_cast<uint64>(re);
    parameters.set_initial(bits);  // little-endian, so it reads as an int32 too
  } else if (real_part_of(fold.accumulator) == DType::float32) {
    if (fold.reducer != kNoReducer && kReducerRules[fold.reducer].has(kMayLeaveRange)) {
      check_keeps_its_digits(read_as<double>(initial));
    }
    parameters.set_initial(read_as<float>(initial));
  } else {
    parameters.set_initial(read_as<double>(initial));
  }
}

}  // namespace axfold::detail
