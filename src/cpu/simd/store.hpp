// Vectors of results, in their stored types.
#pragma once

#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Narrow>
inline constexpr bool kNarrowsInVectors =
    kSame<Narrow, bfloat16> || (kSame<Narrow, float16> && kConvertsHalves);

// One of Highway's vectors, with the bits that to_result gives.
template <class Narrow, class T>
AXFOLD_INLINE auto narrowed(Pack<T> given) {
  const hn::Rebind<uint16, Tag<T>> halves;
  const Pack<T> x = canonical(given);
  if constexpr (kSame<Narrow, float16>) {
    return hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<T>>(), x.raw));
  } else {
    using Bits = decltype(to_bits(x));
    if constexpr (kLanes<T> == 16) {
      // Masks make the choice free, and one permutation takes the upper halves.
      const Bits bits = to_bits(x);
      const auto is_odd = Bits::truth(hn::TestBit(bits.raw, Bits(1 << 16).raw));
      const hn::Repartition<uint16, Tag<T>> all;
      const auto up =
          hn::BitCast(all, select(is_odd, bits + Bits(0x8000), bits + Bits(0x7FFF)).raw);
      return LowerHalf(halves, ConcatOdd(all, up, up));
    }
    const Bits up = to_bits(x) + Bits(0x7FFF) + (shift_right<16>(to_bits(x)) & Bits(1));
    const hn::RebindToSigned<decltype(halves)> shorts;
    return hn::BitCast(halves, hn::DemoteTo(shorts, shift_right<16>(up).raw));
  }
}

// With kStreams, `to` is a multiple of their size.
template <class Stored, bool kStreams = false, class T>
AXFOLD_INLINE void store_results(std::byte* to, Pack<T> x) {
  if constexpr (Floating<Stored> || kNarrowsInVectors<Stored>) {
    auto results = [&]() AXFOLD_INLINE_LAMBDA {
      if constexpr (Floating<Stored>) {
        return canonical(x).raw;
      } else {
        return narrowed<Stored>(x);
      }
    }();
    using D = hn::DFromV<decltype(results)>;
    if constexpr (kStreams && kLanes<T> * sizeof(Stored) >= 16) {
      hn::Stream(results, D(), reinterpret_cast<hn::TFromD<D>*>(to));
    } else {
      __builtin_memcpy(to, &results, kLanes<T> * sizeof(Stored));
    }
  } else {
    for (int64 i = 0; i < kLanes<T>; ++i)
      write(to + i * int64{sizeof(Stored)}, to_result<Stored>(lane_of(x, i)));
  }
}

// The same for a step of any type.
template <class Stored, bool kStreams>
AXFOLD_INLINE void store_step(std::byte* to, const std::byte* from) {
  using T = Held<Stored>;
  if constexpr (Floating<T>) {
    AXFOLD_UNROLL
    for (int64 i = 0; i < kStepElements; i += kLanes<T>) {
      store_results<Stored, kStreams>(to + i * int64{sizeof(Stored)},
                                      load<T>(from + i * int64{sizeof(T)}));
    }
  } else {
    Stored results[kStepElements];
    for (uint64 i = 0; i < kStepElements; ++i)
      results[i] = to_result<Stored>(read<T>(from + i * sizeof(T)));
    if constexpr (kStreams && kLanes<T> > 1) {
      const hn::CappedTag<uint8, sizeof(results)> d;
      for (uint64 at = 0; at < sizeof(results); at += hn::MaxLanes(d)) {
        hn::Stream(load_raw(d, reinterpret_cast<const std::byte*>(results) + at), d,
                   reinterpret_cast<uint8*>(to + at));
      }
    } else {
      __builtin_memcpy(to, static_cast<const void*>(results), sizeof(results));
    }
  }
}

template <class Stored>
void store_lines(const ResultLines& given, const Lines& given_lines) {
  using T = Held<Stored>;
  constexpr int64 kSize = sizeof(Stored);
  ResultLines out = given;
  const Lines lines = given_lines;
  const int64 step = lines.step / kStepElements;
  if (lines.pitch == out.count * step && out.pitch == out.count * out.stride) {
    out.count *= out.lines;
    out.lines = 1;
  }
  for (int64 line = 0; line < out.lines; ++line) {
    const std::byte* from = lines.data + line * lines.pitch;
    std::byte* to = out.to + line * out.pitch;
    int64 done = 0;
    const auto one_by_one = [&](int64 end) AXFOLD_INLINE_LAMBDA {
      for (; done < end; ++done)
        write(to + done * out.stride, to_result<Stored>(read<T>(from + done * step)));
    };
    const auto in_steps = [&]<bool kStreams>() AXFOLD_INLINE_LAMBDA {
      for (; done + kStepElements <= out.count; done += kStepElements) {
        if (lines.ahead != 0) prefetch(from + done * step, lines.ahead);
        store_step<Stored, kStreams>(to + done * kSize, from + done * step);
      }
    };
    if (out.stride == kSize && out.count >= kStepElements) {
      const int64 gap = -bit_cast<int64>(to) & (kStepElements * kSize - 1);
      const bool streams =
          out.bypasses_caches && gap % kSize == 0 && out.count >= kShortestStreamedLine;
      if (streams) one_by_one(gap / kSize);
      streams ? in_steps.template operator()<true>() : in_steps.template operator()<false>();
      // Converting twice changes nothing, so the last step may overlap the one before.
      if (!streams && done < out.count) {
        done = out.count - kStepElements;
        in_steps.template operator()<false>();
      }
    }
    one_by_one(out.count);
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
