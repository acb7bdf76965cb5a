// Runs a chain on a block of vectors at a time, so that choosing each link's code costs little, and
// only the last result is stored.
#pragma once

#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/store.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class T>
class Chain {
 public:
  static void run(const OutputLines& out, const Lines* slots, const Argument* arguments,
                  int64 count) {
    if (out.streamed && is_bound_by_memory(slots, arguments, count))
      return in_blocks<kMemoryBlock, 1>(out, slots, arguments, count);
    if (out.steps >= kLongBlock) return in_blocks<kLongBlock, 1>(out, slots, arguments, count);
    if (out.steps >= kShortBlock) return in_blocks<kShortBlock, 1>(out, slots, arguments, count);
    if (out.lines >= kLongBlock / 2)
      return in_blocks<1, kLongBlock / 2>(out, slots, arguments, count);
    in_blocks<1, 1>(out, slots, arguments, count);
  }

 private:
  using V = Pack<T>;

  static constexpr int kVectorsInStep = kStepElements / kLanes<T>;
  // In steps. The longer takes half of the registers.
  static constexpr int kLongBlock = greater((kLanes<float> == 16 ? 16 : 8) / kVectorsInStep, 2);
  static constexpr int kShortBlock = greater(kLongBlock / 4, 2);
  // Memory is fastest when several arrays take turns every few cache lines.
  static constexpr int kMemoryBlock =
      lesser<int>(kLongBlock, 4 * kCacheLine / (kStepElements * sizeof(T)));
  static_assert(kStepsOfStreamedChain % kLongBlock == 0 && kLongBlock % kMemoryBlock == 0);

  // Whether it has a few links, which all read from memory. Others gain more from long blocks.
  AXFOLD_INLINE static bool is_bound_by_memory(const Lines* slots, const Argument* arguments,
                                               int64 count) {
    if (count < 2 || count > 4) return false;
    for (int64 i = 0; i < count; ++i) {
      if (slots[arguments[i].slot].ahead == 0) return false;
    }
    return true;
  }

  // A block is some steps of one line, or one step of some lines. The last overlaps the one before.
  template <int kSteps, int kLines>
  [[gnu::noinline]] static void in_blocks(const OutputLines& given, const Lines* slots,
                                          const Argument* arguments, int64 count) {
    const OutputLines out = given;
    Upcoming upcoming = out.upcoming != nullptr ? *out.upcoming : Upcoming{};
    const int64 fetched = upcoming.step * kSteps * kLines * kStepElements;
    for (int64 next_line = 0; next_line < out.lines; next_line += kLines) {
      const int64 line = lesser(next_line, out.lines - kLines);
      for (int64 next_step = 0; next_step < out.steps; next_step += kSteps) {
        // A line's last step may write into the next line, so several lines go backwards.
        const int64 step =
            kLines > 1 ? out.steps - 1 - next_step : lesser(next_step, out.steps - kSteps);
        for (int64 offset = 0; offset < fetched; offset += kCacheLine)
          __builtin_prefetch(displaced(upcoming.data, offset), 0, 2);
        upcoming.data = displaced(upcoming.data, fetched);
        V block[kLines][kSteps * kVectorsInStep]{};
        for (const Argument* argument = arguments; argument != arguments + count; ++argument) {
          const Lines& lines = slots[argument->slot];
          apply(argument->link, lines, lines.data + line * lines.pitch + step * lines.step, block);
        }
        if constexpr (kSteps == kLongBlock || kSteps == kMemoryBlock) {
          if (out.streamed) {
            stream(*out.streamed, out.to + line * out.pitch, step, block);
            continue;
          }
        }
        std::byte* to = out.to + line * out.pitch + step * kStepElements * int64{sizeof(T)};
        for_each_vector(block, [&](V x, int64 i, int64 j) AXFOLD_INLINE_LAMBDA {
          store(to + i * out.pitch + j * int64{sizeof(V)}, x);
        });
      }
    }
    if (fetched != 0) *out.upcoming = upcoming;
  }

  template <class Block>
  AXFOLD_INLINE static void stream(Storage storage, std::byte* line, int64 step, Block& block) {
    with_type_of(storage, [&]<class Stored>() AXFOLD_INLINE_LAMBDA {
      Stored* const to = reinterpret_cast<Stored*>(line) + step * kStepElements;
      for_each_vector(block, [&](V x, int64 /*line*/, int64 j) AXFOLD_INLINE_LAMBDA {
        store_results<Stored, true>(reinterpret_cast<std::byte*>(to + j * kLanes<T>), x);
      });
    });
  }

  template <class Visit>
  AXFOLD_INLINE static void with_type_of(Storage storage, const Visit& visit) {
    if constexpr (kSame<T, float>) {
      if (storage == Storage::float16) return visit.template operator()<float16>();
      if (storage == Storage::bfloat16) return visit.template operator()<bfloat16>();
    }
    visit.template operator()<T>();
  }

  template <int kLines, int kVectors, class Visit>
  AXFOLD_INLINE static void for_each_vector(V (&block)[kLines][kVectors], const Visit& visit) {
    AXFOLD_UNROLL
    for (int i = 0; i < kLines; ++i) {
      AXFOLD_UNROLL
      for (int j = 0; j < kVectors; ++j) visit(block[i][j], i, j);
    }
  }

  template <class Block>
  AXFOLD_INLINE static void apply(Link link, const Lines& lines, const std::byte* from,
                                  Block& block) {
    const int64 pitch = lines.pitch;
    const auto with_operand = [&](const auto& operand) AXFOLD_INLINE_LAMBDA {
      const auto each = [&](const auto& function) AXFOLD_INLINE_LAMBDA {
        for_each_vector(block, [&](V& x, int64 i, int64 j) AXFOLD_INLINE_LAMBDA {
          x = function(x, operand(from + i * pitch, j));
        });
      };
      switch (link) {
        case Link::load: return each([](V, V y) AXFOLD_INLINE_LAMBDA { return y; });
        case Link::add: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x + y; });
        case Link::subtract: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x - y; });
        case Link::multiply: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return x * y; });
        case Link::abs: return each([](V x, V) AXFOLD_INLINE_LAMBDA { return abs(x); });
        case Link::subtract_from: return each([](V x, V y) AXFOLD_INLINE_LAMBDA { return y - x; });
      }
    };
    const auto with_stored = [&]<class Stored>() AXFOLD_INLINE_LAMBDA {
      constexpr int64 kBytes = kLanes<T> * sizeof(Stored);
      if (const int64 ahead = lines.ahead; ahead != 0) {
        // To the L2 cache, which has room for more requests than a block makes.
        for_each_vector(block, [&](V, int64 i, int64 j) AXFOLD_INLINE_LAMBDA {
          if (j * kBytes % kCacheLine == 0)
            __builtin_prefetch(displaced(from + i * pitch + j * kBytes, ahead), 0, 2);
        });
      }
      with_operand([](const std::byte* line, int64 j)
                       AXFOLD_INLINE_LAMBDA { return load<T, Stored>(line + j * kBytes); });
    };
    if (lines.step == 0) {
      return with_operand([](const std::byte* line, int64)
                              AXFOLD_INLINE_LAMBDA { return V(read<T>(line)); });
    }
    with_type_of(lines.storage, with_stored);
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
