// A reducer's steps, each on lines of states. cpu/kernels/leaves.hpp says what each leaf does.
#pragma once

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Type>
class Elementwise {
 public:
  static void lift(const Parameters& parameters, const Block& given, const StateExtent& extent,
                   StateLines to) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const auto [lines, count, plane_bytes] = extent;
    const Block block = given;
    for (int64 line = 0; line < lines; ++line, to.data += to.pitch) {
      for (int64 i = 0; i < count; i += kWidth) {
        const auto part = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
          const std::byte* from = plane.data + line * plane.lane_stride + i * plane.position_stride;
          prefetch(from, plane.ahead);
          return load<Lane>(from);
        };
        put(reducer.lift(assemble<typename Reducer::Value>(block, part)), to, i, plane_bytes);
      }
    }
  }

  static void join(const StateExtent& extent, StateLines to, StateLines left, StateLines right,
                   int64 left_length, const StateLengths& right_lengths) {
    // Only a variance reads the lengths, and divides by them. One division serves a line if it can.
    if constexpr (Type::kRules.has(kTakesCorrection) && !requires { &Reducer::Value::keep; }) {
      if (right_lengths.per_state != 0) {
        return join_each<true>(extent, to, left, right, left_length, right_lengths);
      }
    }
    join_each<false>(extent, to, left, right, left_length, right_lengths);
  }

  static bool finish(const Parameters& parameters, const StateExtent& extent, StateLines from,
                     const StateLengths& given, std::byte* results, int64 pitch) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const auto [lines, count, plane_bytes] = extent;
    const StateLengths lengths = given;
    // A product's state cannot show it.
    bool is_in_range = !Type::kCanLeaveRange || ShowsRange<Reducer>;
    for (int64 line = 0; line < lines; ++line, from.data += from.pitch, results += pitch) {
      Index length = first_lengths(lengths, line);
      for (int64 i = 0; i < count; i += kWidth) {
        const State state = get(from, i, plane_bytes);
        Folder::put_results(reducer.finish(state, length), results, i);
        length = length + Index(kWidth * lengths.per_state);
        if constexpr (Type::kCanLeaveRange && ShowsRange<Reducer>) {
          const auto holds = Reducer::in_range(state);
          if (!is_in_range || all_lanes(holds)) continue;
          is_in_range = all_lanes(holds || lane_numbers() >= Index(count - i));
        }
      }
    }
    return is_in_range;
  }

 private:
  using Folder = LaneFolder<Type>;
  using Lane = typename Folder::Lane;
  using Index = typename Folder::Index;
  using Reducer = typename Folder::Reducer;
  using State = typename Folder::State;

  static constexpr int64 kWidth = Folder::kWidth;
  static constexpr int64 kLaneBytes = sizeof(Lane);
  static constexpr int kFields = Folder::kStateBytes / kLaneBytes;

  struct Fields {
    Pack<Lane> packs[kFields];
  };

  template <bool kLanesDiffer>
  AXFOLD_INLINE static void join_each(const StateExtent& extent, StateLines to, StateLines left,
                                      StateLines right, int64 left_length,
                                      const StateLengths& given) {
    const Reducer reducer{};  // no join depends on the parameters
    const auto [lines, count, plane_bytes] = extent;
    const StateLengths lengths = given;
    for (int64 line = 0; line < lines; ++line) {
      // A state that repeats is read from here, so that the loop has no branch.
      State repeated = state_of([&](int field) AXFOLD_INLINE_LAMBDA {
        return Pack<Lane>(read<Lane>(left.data + field * plane_bytes));
      });
      const StateLines lefts{left.repeats ? reinterpret_cast<std::byte*>(&repeated) : left.data, 0};
      const int64 left_plane_bytes = left.repeats ? int64{sizeof(Pack<Lane>)} : plane_bytes;
      const int64 moves = left.repeats ? 0 : -1;
      auto sizes = [&]() AXFOLD_INLINE_LAMBDA {
        if constexpr (kLanesDiffer) {
          return Sizes<Index>{Index(left_length), first_lengths(lengths, line)};
        } else {
          return Sizes<int64>{left_length, lengths.first + line * lengths.per_line};
        }
      }();
      const auto join_from = [&](int first_field) AXFOLD_INLINE_LAMBDA {
        for (int64 i = 0; i < count; i += kWidth) {
          put(combine(reducer, get(lefts, i & moves, left_plane_bytes), get(right, i, plane_bytes),
                      sizes),
              to, i, plane_bytes, first_field);
          if constexpr (kLanesDiffer) sizes.right = sizes.right + Index(kWidth * lengths.per_state);
        }
      };
      // Stores are the limit, and a variance's anchor is that of its left side.
      constexpr bool kHasAnchor =
          !kLanesDiffer && requires { repeated.anchor; } && !kIsComplex<typename Reducer::Value>;
      kHasAnchor&& to.data == lefts.data ? join_from(1) : join_from(0);
      to.data += to.pitch, left.data += left.pitch, right.data += right.pitch;
    }
  }

  AXFOLD_INLINE static Index lane_numbers() { return Index(hn::Iota(Tag<SignedOf<Lane>>(), 0)); }

  AXFOLD_INLINE static Index first_lengths(const StateLengths& lengths, int64 line) {
    return Index(lengths.first + line * lengths.per_line) +
           lane_numbers() * Index(lengths.per_state);
  }

  template <class Field>
  AXFOLD_INLINE static State state_of(const Field& field) {
    Fields fields;
    AXFOLD_UNROLL
    for (int i = 0; i < kFields; ++i) fields.packs[i] = field(i);
    return bit_cast<State>(fields);
  }

  AXFOLD_INLINE static State get(const StateLines& lines, int64 index, int64 plane_bytes) {
    return state_of([&](int field) AXFOLD_INLINE_LAMBDA {
      return load<Lane>(lines.data + index * kLaneBytes + field * plane_bytes);
    });
  }

  AXFOLD_INLINE static void put(const State& state, const StateLines& lines, int64 index,
                                int64 plane_bytes, int first_field = 0) {
    const auto fields = bit_cast<Fields>(state);
    AXFOLD_UNROLL
    for (int i = first_field; i < kFields; ++i) {
      store(lines.data + index * kLaneBytes + i * plane_bytes, fields.packs[i]);
    }
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
