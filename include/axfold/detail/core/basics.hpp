// The little that code shared by host and device needs. It includes no standard header, because
// one of those takes a run-time GPU compiler longer than a whole kernel does.
#pragma once

// Unlike #error, a missing file stops the compiler before hundreds of errors follow.
#if __cplusplus <= 201703L
#include "axfold needs C++20; compile with -std=c++20"
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define AXFOLD_GPU_COMPILER
#endif

// Always inlined: kernels rely on it for speed, and it keeps a copy compiled for one instruction
// set from being linked into code for another. Long code that rarely runs is out of line.
#if defined(AXFOLD_GPU_COMPILER)
#define AXFOLD_INLINE __host__ __device__ inline __attribute__((always_inline))
#define AXFOLD_OUT_OF_LINE __host__ __device__ __attribute__((noinline))
#else
#define AXFOLD_INLINE inline __attribute__((always_inline))
#define AXFOLD_OUT_OF_LINE __attribute__((noinline))
#endif

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define AXFOLD_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define AXFOLD_UNROLL  // nvcc and its host compiler each warn about the other's pragma
#else
#define AXFOLD_UNROLL _Pragma("GCC unroll 64")
#endif

namespace axfold::detail {

// The same types as <cstdint>'s on the LP64 systems that axfold supports.
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long;
static_assert(sizeof(int64) == 8, "axfold needs a 64-bit Unix-like system");

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <bool kCondition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool kCondition, class Then, class Else>
using If = typename Choice<kCondition, Then, Else>::Type;

template <class T>
concept Floating = kSame<T, float> || kSame<T, double>;

template <class T>
concept Integer = kSame<T, int8> || kSame<T, int16> || kSame<T, int32> || kSame<T, int64> ||
                  kSame<T, uint8> || kSame<T, uint16> || kSame<T, uint32> || kSame<T, uint64>;

template <class T>
concept Number = Floating<T> || Integer<T>;

template <class To, class From>
AXFOLD_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#if defined(__CUDACC_RTC__)
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
#endif
  return to;
}

template <class T>
AXFOLD_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
AXFOLD_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
AXFOLD_INLINE constexpr T ceil_div(T dividend, T divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class T>
AXFOLD_INLINE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace axfold::detail
