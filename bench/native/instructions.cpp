// Counts the vector instructions that a call executes, by single steps, and finds how fast this
// core can do such instructions. For x86-64 with AVX2 or later.
#include <immintrin.h>
#include <ucontext.h>

#include <csignal>
#include <cstdint>

#include "timing.hpp"

namespace {

std::int64_t counted = 0;

// Those with a VEX or EVEX prefix, but for plain moves, which other units carry out.
bool is_vector_arithmetic(const std::uint8_t* code) {
  if (code[0] != 0xC5 && code[0] != 0xC4 && code[0] != 0x62) return false;
  const int map = code[0] == 0xC5 ? 1 : code[1] & 3;
  const int opcode = code[code[0] == 0xC5 ? 2 : (code[0] == 0xC4 ? 3 : 4)];
  const bool is_move = (opcode | 1) == 0x11 || (opcode | 1) == 0x29 || (opcode | 0x10) == 0x7F;
  const bool is_blend = code[0] == 0x62 && (code[3] & 7) != 0;
  const bool is_scalar = map != 1 && opcode >= 0xF0;  // BMI
  return !is_scalar && (map != 1 || !is_move || is_blend);
}

void count_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const greg_t next = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  counted += is_vector_arithmetic(reinterpret_cast<const std::uint8_t*>(next)) ? 1 : 0;
}

[[gnu::noinline]] void toggle_stepping() {
  constexpr unsigned kTrapFlag = 0x100;
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() ^ kTrapFlag);
}

}  // namespace

extern "C" std::int64_t count_vector_instructions(void (*call)()) {
  struct sigaction action{};
  struct sigaction saved{};
  action.sa_sigaction = count_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, &saved);
  counted = 0;
  toggle_stepping();
  call();
  toggle_stepping();
  sigaction(SIGTRAP, &saved, nullptr);
  return counted;
}

// Of independent additions and multiplications, at the widest.
extern "C" double seconds_per_vector_instruction() {
#if defined(__AVX512F__)
  __m512 x{};
#else
  __m256 x{};
#endif
  constexpr int kRounds = 1 << 19;
  const double seconds = bench::seconds_of([&] {
#pragma GCC unroll 8
    for (int round = 0; round < kRounds; ++round) {
      asm volatile("" : "+v"(x));
      asm volatile("" ::"v"(x + x), "v"(x * x));
    }
  });
  return seconds / (2 * kRounds);
}
