#include "plan/initial.hpp"

#include <cmath>
#include <cstring>
#include <optional>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "base/float_environment.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

// Holds every integer and real value exactly, on x86-64 and on AArch64.
using Exact = long double;

Complex<Exact> read_exactly(const View& number) {
  return visit_dtype(number.dtype(), [&]<class T>(std::type_identity<T>) {
    T stored{};
    std::memcpy(&stored, number.data(), sizeof(T));
    if constexpr (kIsComplex<T>) {
      return Complex<Exact>{stored.re, stored.im};
    } else {
      return Complex<Exact>{convert<Exact>(stored), 0};
    }
  });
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

void set_initial(const View& initial, const Fold& fold, Device device, Parameters& parameters) {
  if (initial.rank() != 0) {
    fail(value, "initial has shape ", initial.shape(), "; expected a scalar or shape ()");
  }
  if (is_complex(initial.dtype()) && !is_complex(fold.accumulator)) {
    fail(type, "initial has type ", initial.dtype(), "; expected a real type, as the input's is");
  }
  parameters.has_initial = true;

  if (initial.device() != Device::cpu()) {
    if (initial.device() != device) {
      fail(value, "initial is on ", initial.device(), "; expected the input's device, ", device);
    }
    if (is_integral(fold.result) &&
        (!is_integral(initial.dtype()) || !holds(fold.result, limits_of(initial.dtype())))) {
      fail(type, "initial has type ", initial.dtype(), " and is on a GPU, where its value cannot",
           " be checked; expected a type that ", fold.result, " can hold");
    }
    return;
  }

  const DefaultFloatEnvironment environment;
  const auto [re, im] = read_exactly(initial);
  if (is_integral(fold.accumulator)) {
    check_fits(re, fold.result);
    // A sum wraps, so only a comparison can be led astray by the accumulator's sign.
    if (fold.accumulator != DType::uint64) check_fits(re, fold.accumulator);
    const auto bits =
        re < 0 ? static_cast<uint64>(static_cast<int64>(re)) : static_cast<uint64>(re);
    parameters.set_initial(bits);  // little-endian, so it reads as an int32 too
  } else if (real_part_of(fold.accumulator) == DType::float32) {
    parameters.set_initial(Complex<float>{static_cast<float>(re), static_cast<float>(im)});
  } else {
    parameters.set_initial(Complex<double>{static_cast<double>(re), static_cast<double>(im)});
  }
}

}  // namespace axfold::detail
