// Keeps the caller's floating-point modes from changing a result, and reads the processor's flags.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace axfold::detail {

// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(read()) {
    if (differs()) write(kDefault);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) write(saved_);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#if defined(__x86_64__)
  using Register = unsigned;
  static constexpr Register kDefault = 0x1F80;
  static constexpr Register kStatusFlags = 0x3F;
  static Register read() { return _mm_getcsr(); }
  static void write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#elif defined(__aarch64__)
  using Register = std::uint64_t;
  static constexpr Register kDefault = 0;
  static constexpr Register kStatusFlags = 0;
  static Register read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "axfold supports x86-64 and AArch64"
#endif

  [[nodiscard]] bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  Register saved_;
};

// This thread's flags for overflow and underflow. A subnormal result that is exact raises neither.
struct RangeFlags {
#if defined(__x86_64__)
  static constexpr unsigned kBoth = 0x18;
  static unsigned read() { return _mm_getcsr() & kBoth; }
  static void write(unsigned flags) { _mm_setcsr((_mm_getcsr() & ~kBoth) | flags); }
#else
  static constexpr unsigned kBoth = 0x0C;
  static unsigned read() { return static_cast<unsigned>(status()) & kBoth; }
  static void write(unsigned flags) {
    asm volatile("msr fpsr, %0" : : "r"((status() & ~std::uint64_t{kBoth}) | flags) : "memory");
  }
  static std::uint64_t status() {
    std::uint64_t value = 0;
    asm volatile("mrs %0, fpsr" : "=r"(value) : : "memory");
    return value;
  }
#endif
};

}  // namespace axfold::detail
