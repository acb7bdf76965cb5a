// Arithmetic with the library's bits under any flags. nvcc fuses a product into the sum that
// follows it, and with -ftz or --use_fast_math flushes subnormal floats, but leaves PTX as it is.
// hipcc fuses too, but not through an asm statement; its flushing is a mode of the whole kernel.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/gpu/portability.hpp"

// Whoever uses these has included their headers, which are slow to compile.
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;
struct hip_bfloat16;

namespace axfold::detail::gpu::strict {

template <class T>
concept Half = kSame<T, __half> || kSame<T, __nv_bfloat16> || kSame<T, __hip_bfloat16> ||
               kSame<T, hip_bfloat16>;

template <class T>
concept AnyFloat = Floating<T> || Half<T>;

// axfold's type with the same bits.
template <Half T>
using Twin = If<kSame<T, __half>, float16, bfloat16>;

template <class To, class From>
AXFOLD_DEVICE To cast(const From& x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (Half<From> && AnyFloat<To>) {
    return cast<To>(static_cast<float>(detail::bit_cast<Twin<From>>(x)));
  } else if constexpr (Half<To> && Floating<From>) {
    return detail::bit_cast<To>(Twin<To>(x));
#if !defined(__HIP__)
  } else if constexpr (kSame<To, double> && kSame<From, float>) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
    return wide;
  } else if constexpr (kSame<To, float> && kSame<From, double>) {
    float narrow;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(x));
    return narrow;
#endif
  } else {
    return static_cast<To>(x);
  }
}

// A float as a result holds it: with the one NaN.
template <AnyFloat To, AnyFloat From>
AXFOLD_DEVICE To result(const From& x) {
  if constexpr (Half<To>) {
    return cast<To>(cast<If<Half<From>, float, From>>(x));
  } else {
    return canonical(cast<To>(x));
  }
}

#if defined(__HIP__)

// A float whose origin the compiler cannot see.
template <Floating T>
AXFOLD_DEVICE T opaque(T x) {
  static_assert(__FINITE_MATH_ONLY__ == 0 || !Floating<T>,
                "axfold: Sum, Min, Max, ArgMin and ArgMax of floats need NaN and infinity; compile "
                "with -fno-finite-math-only");
#if defined(__HIP_DEVICE_COMPILE__)
  asm("" : "+v"(x));
#endif
  return x;
}

template <class T>
AXFOLD_DEVICE T add(T a, T b) {
  if constexpr (Floating<T>) {
    return opaque(a) + opaque(b);
  } else {
    return static_cast<T>(a + b);
  }
}

template <class T>
AXFOLD_DEVICE bool less(T a, T b) {
  if constexpr (Floating<T>) {
    return opaque(a) < opaque(b);
  } else {
    return a < b;
  }
}

#else

template <class T>
AXFOLD_DEVICE T add(T a, T b) {
  if constexpr (kSame<T, float>) {
    asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else if constexpr (kSame<T, double>) {
    return __dadd_rn(a, b);
  } else {
    return static_cast<T>(a + b);
  }
}

template <class T>
AXFOLD_DEVICE bool less(T a, T b) {
  if constexpr (kSame<T, float>) {
    uint32 answer;
    asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(answer) : "f"(a), "f"(b));
    return answer != 0;
  } else {
    return a < b;
  }
}

#endif

// Whether `later` displaces `earlier` as the extreme: the first NaN stays, as does the first of
// equal values.
template <bool kLargest, class T>
AXFOLD_DEVICE bool displaces(const T& later, const T& earlier) {
  const bool beyond = kLargest ? less(earlier, later) : less(later, earlier);
  if constexpr (Floating<T>) {
    // Tested one after another, these would be compiled as branches.
    const bool is_first_nan = is_nan(later) > is_nan(earlier);
    return beyond != is_first_nan;
  } else {
    return beyond;
  }
}

// A NaN wins, and -0 is below +0.
template <bool kLargest, class T>
AXFOLD_DEVICE T extreme(const T& a, const T& b) {
#if defined(__HIP__)
  if constexpr (Floating<T>) {
    return kLargest ? maximum(opaque(a), opaque(b)) : minimum(opaque(a), opaque(b));
  }
#elif __CUDA_ARCH__ < 800
  // Here maximum and minimum would compare in C++.
  if constexpr (kSame<T, float>) {
    return cast<float>(extreme<kLargest>(cast<double>(a), cast<double>(b)));
  }
#endif
  if constexpr (Floating<T>) {
    return kLargest ? maximum(a, b) : minimum(a, b);
  } else {
    return displaces<kLargest>(b, a) ? b : a;
  }
}

}  // namespace axfold::detail::gpu::strict
