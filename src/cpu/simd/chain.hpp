// Runs a chain on a block of vectors at a time, so that choosing each link's code costs little, and
// only the last result is stored.
#pragma once

#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class T>
class Chain {
 public:
  static void run(const OutputLines& out, const Lines* slots, const Argument* arguments,
                  int64 count) {
    const int64 steps = out.steps == 1 ? out.lines : out.steps;
    if (steps >= kLongBlock) return in_blocks<kLongBlock>(out, slots, arguments, count);
    if (steps >= kShortBlock) return in_blocks<kShortBlock>(out, slots, arguments, count);
    in_blocks<1>(out, slots, arguments, count);
  }

 private:
  static constexpr int kVectorsInStep = kStepElements / kLanes<T>;
  // In steps. The longer takes half of the registers.
  static constexpr int kLongBlock = greater((kLanes<float> == 16 ? 16 : 8) / kVectorsInStep, 1);
  static constexpr int kShortBlock = greater(kLongBlock / 4, 1);

  // Lines of one step make one line. The last block overlaps the one before it.
  template <int kSteps>
  [[gnu::noinline]] static void in_blocks(const OutputLines& given, const Lines* slots,
                                          const Argument* arguments, int64 count) {
    const bool is_across = given.steps == 1;
    const OutputLines out = is_across ? OutputLines{given.to, 0, 1, given.lines} : given;
    const int64 step = is_across ? given.pitch : kStepElements * int64{sizeof(T)};
    const auto step_of = is_across ? &Lines::pitch : &Lines::step;
    for (int64 line = 0; line < out.lines; ++line) {
      for (int64 next = 0; next < out.steps; next += kSteps) {
        const int64 first = lesser(next, out.steps - kSteps);
        Pack<T> block[kSteps][kVectorsInStep]{};
        for (int64 i = 0; i < count; ++i) {
          Lines operand = slots[arguments[i].slot];
          operand.step = slots[arguments[i].slot].*step_of;
          operand.data += line * operand.pitch + first * operand.step;
          apply(arguments[i].link, operand, block);
        }
        std::byte* to = out.to + line * out.pitch + first * step;
        AXFOLD_UNROLL
        for (int i = 0; i < kSteps; ++i, to += step) {
          AXFOLD_UNROLL
          for (int j = 0; j < kVectorsInStep; ++j) store(to + j * sizeof(Pack<T>), block[i][j]);
        }
      }
    }
  }

  template <int kSteps>
  AXFOLD_INLINE static void apply(Link link, const Lines& operand,
                                  Pack<T> (&block)[kSteps][kVectorsInStep]) {
    const std::byte* from = operand.data;
    const int64 step = operand.step;
    const LineSource source = operand.source;
    if (operand.ahead != 0) {
      const std::byte* at = displaced(from, operand.ahead);
      AXFOLD_UNROLL
      for (int i = 0; i < kSteps; ++i, at = opaque(displaced(at, step))) {
        prefetch(at, 0);
        if (sizeof(T) == 8) prefetch(at, kCacheLine);
      }
    }
    const auto with_operand = [&](const auto& vector_at) AXFOLD_INLINE_LAMBDA {
      const auto each = [&](const auto& function) AXFOLD_INLINE_LAMBDA {
        AXFOLD_UNROLL
        for (int i = 0; i < kSteps; ++i, from = opaque(displaced(from, step))) {
          AXFOLD_UNROLL
          for (int j = 0; j < kVectorsInStep; ++j)
            block[i][j] = function(block[i][j], vector_at(j * kLanes<T>));
        }
      };
      using V = Pack<T>;
      switch (link) {
        case Link::load: return each([](V, V y) AXFOLD_INLINE_LAMBDA { return y; });
        case Link::add: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x + y; });
        case Link::subtract: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x - y; });
        case Link::multiply: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x * y; });
        case Link::abs: return each([](V x, V) AXFOLD_INLINE_LAMBDA { return abs(x); });
        default: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return y - x; });
      }
    };
    const auto with_stored = [&]<class Stored>() AXFOLD_INLINE_LAMBDA {
      with_operand([&](int64 lane) AXFOLD_INLINE_LAMBDA {
        return load<T, Stored>(from + lane * int64{sizeof(Stored)});
      });
    };
    if (source == LineSource::number)
      return with_operand([&](int64) AXFOLD_INLINE_LAMBDA { return Pack<T>(read<T>(from)); });
    if constexpr (kSame<T, float>) {
      if (source == LineSource::float16) return with_stored.template operator()<float16>();
      if (source == LineSource::bfloat16) return with_stored.template operator()<bfloat16>();
    }
    with_stored.template operator()<T>();
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
