// The `Rows` of core/row_formulas.hpp, in a tile. Vectors run along a row. What a row sums to ends
// up in the lane of its number, so that one division or root serves all rows.
#pragma once

#include <limits>

#include "axfold/detail/core/row_formulas.hpp"
#include "cpu/simd/store.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class T>
class TileRows {
 public:
  using Value = Pack<T>;

  template <RowOperation kOperation>
  static void run(const RowTile& tile) {
    TileRows rows(tile);
    normalize<kOperation>(rows, Value(tile.length), Value(tile.eps));
  }

  // A LineFold, to sums or else to maxima.
  template <bool kSums>
  static void fold(const Lines& given, int64 lines, int64 count, std::byte* to, int64 pitch) {
    const auto join = [](Value a, Value b)
                          AXFOLD_INLINE_LAMBDA { return kSums ? a + b : maximum(a, b); };
    const Neighbours<Value, decltype(join)> neighbours{join,
                                                       kSums ? Value(-0.0) : -infinity<Value>()};
    const Lines from = given;
    const int64 step = from.step / kStepElements * kWidth;
    const int64 whole = count / kWidth;
    const auto is_element =
        Value::truth(hn::FirstN(Tag<T>(), static_cast<std::size_t>(count % kWidth)));
    for (int64 first = 0; first < lines; first += kWidth) {
      const int64 rows = lesser(lines - first, kWidth);
      const Value results = across_rows(neighbours, rows, [&](int64 row) AXFOLD_INLINE_LAMBDA {
        const std::byte* line = from.data + (first + row) * from.pitch;
        const auto vector = [&](int64 i) AXFOLD_INLINE_LAMBDA {
          const Value x = load<T>(line + i * step);
          if (i < whole) [[likely]]
            return x;
          return select(is_element, x, neighbours.neutral);
        };
        if constexpr (kSums)
          return fold_many<kBatch, kDepth>(neighbours, vector, ceil_div(count, kWidth));
        return fold_many<kBatch, kDepth>(Lanewise<decltype(join)>{join}, vector,
                                         ceil_div(count, kWidth));
      });
      for (int64 row = 0; row < rows; ++row) {
        for (int64 i = 0; i < kStepElements; i += kWidth)
          store(to + (first + row) * pitch + i * int64{sizeof(T)}, Value(lane_of(results, row)));
      }
    }
  }

  AXFOLD_INLINE void pad(const Value& values) const {
    const int64 whole = tile_.length / kWidth;
    if (whole == vectors_) return;
    const auto is_element =
        Value::truth(hn::FirstN(Tag<T>(), static_cast<std::size_t>(tile_.length % kWidth)));
    for (int64 row = 0; row < tile_.rows; ++row) {
      Value& last = vectors_of(row)[whole];
      last = select(is_element, last, Value(lane_of(values, row)));
    }
  }

  AXFOLD_INLINE Value start_softmax() const { return start<false>(-infinity<Value>()); }

  template <class Function>
  AXFOLD_INLINE RowPair<Value> start_norm(const Function& function) {
    return {start<true>(Value(-0.0)), sum(Value(0), function)};
  }

  AXFOLD_INLINE static bool all(const auto& condition) { return all_lanes(condition); }

  template <class Function>
  AXFOLD_INLINE auto sum(const Value& of_rows, const Function& function) {
    using Total = decltype(function(*vectors_of(0), of_rows));
    const auto add = [](const Total& a, const Total& b) AXFOLD_INLINE_LAMBDA { return a + b; };
    const Neighbours<Total, decltype(add)> neighbours{
        add,
        fieldwise(Total{}, Total{}, [](Value, Value) AXFOLD_INLINE_LAMBDA { return Value(-0.0); })};
    const std::byte* input = tile_.input.data;
    const std::byte* out = tile_.out.data;
    const int64 input_step = tile_.input.step * kWidth;
    const int64 out_step = tile_.out.step * kWidth;
    return across_rows(neighbours, tile_.rows, [&](int64 row) AXFOLD_INLINE_LAMBDA {
      Value* x = vectors_of(row);
      const Value of_row(lane_of(of_rows, row));
      const auto vector = [&](int64 i) AXFOLD_INLINE_LAMBDA {
        __builtin_prefetch(input = opaque(displaced(input, input_step)), 0, 2);
        __builtin_prefetch(out = opaque(displaced(out, out_step)), 1, 2);
        return function(x[i], of_row);
      };
      return fold_many<kBatch, kDepth>(neighbours, vector, vectors_);
    });
  }

  AXFOLD_INLINE void multiply(const Value& factors) const {
    write_rows<T>(own_arrays(), vectors_ * kWidth, Value(0), factors);
  }

  AXFOLD_INLINE void finish(const Value& offsets, const Value& factors) const {
    with_arrays([&]<class Stored>(const RowArrays& arrays, int64 length)
                    AXFOLD_INLINE_LAMBDA { write_rows<Stored>(arrays, length, offsets, factors); });
  }

 private:
  static constexpr int64 kWidth = kLanes<T>;
  static constexpr SignedOf<T> kAllButSign = std::numeric_limits<SignedOf<T>>::max();
  static constexpr int kBatch = kWidth == 1 ? 2 : 8;
  static constexpr int kDepth = 20;

  // Joins the neighbouring lanes of one vector, and then those of the next, into one vector.
  template <class Vector, class Join>
  struct Neighbours {
    using State = Vector;

    Join join_lanes;
    State neutral;

    [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b) const {
      return join_lanes(
          fieldwise(a, b,
                    [](Value x, Value y) AXFOLD_INLINE_LAMBDA { return spaced_lanes<0>({x, y}); }),
          fieldwise(a, b,
                    [](Value x, Value y) AXFOLD_INLINE_LAMBDA { return spaced_lanes<1>({x, y}); }));
    }

    // A lane of `b` must first stand for as many positions as one of `a`.
    [[nodiscard]] AXFOLD_INLINE State join(const State& a, State b, Sizes<int64> sizes) const {
      for (; sizes.left >= 2 * sizes.right; sizes.left /= 2) b = join(b, neutral);
      return join(a, b);
    }
  };

  // For a join that ignores the order.
  template <class Join>
  struct Lanewise {
    using State = Value;
    Join join;
  };

  AXFOLD_INLINE explicit TileRows(const RowTile& tile)
      : tile_(tile), vectors_(ceil_div(tile.length, kWidth)) {}

  [[nodiscard]] AXFOLD_INLINE Value* vectors_of(int64 row) const {
    return reinterpret_cast<Value*>(tile_.data + row * tile_.pitch);
  }

  [[nodiscard]] AXFOLD_INLINE RowArrays own_arrays() const {
    return {dtype_of<T>, tile_.data, tile_.pitch, tile_.data, tile_.pitch, nullptr, nullptr};
  }

  // Calls visit<Stored>(arrays, length). Without arrays, the tile stands for them.
  template <class Visit>
  AXFOLD_INLINE auto with_arrays(const Visit& visit) const {
    const RowArrays arrays = tile_.arrays != nullptr ? *tile_.arrays : own_arrays();
    const int64 length = tile_.arrays != nullptr ? tile_.length : vectors_ * kWidth;
    if constexpr (kSame<T, float>) {
      if (arrays.dtype == DType::bfloat16)
        return visit.template operator()<bfloat16>(arrays, length);
      if (arrays.dtype == DType::float16) return visit.template operator()<float16>(arrays, length);
    }
    return visit.template operator()<T>(arrays, length);
  }

  template <bool kOfMagnitudes>
  AXFOLD_INLINE Value start(const Value& padding) const {
    if (tile_.arrays == nullptr) pad(padding);
    const Value largest =
        with_arrays([&]<class Stored>(const RowArrays& arrays, int64 length) AXFOLD_INLINE_LAMBDA {
          return read_rows<Stored>(arrays, length,
                                   from_bits(BitsOf<Value>(kOfMagnitudes ? kAllButSign : -1)));
        });
    if (tile_.arrays != nullptr) pad(padding);
    return largest;
  }

  // Copies them to the tile, and gives the largest of their bits within `mask`. Here and in
  // writing, the last vector overlaps the one before it.
  template <class Stored>
  [[gnu::noinline]] Value read_rows(const RowArrays arrays, int64 length, Value mask) const {
    const auto larger = [](Value a, Value b) AXFOLD_INLINE_LAMBDA { return at_least(a, b); };
    return across_rows(
        Neighbours<Value, decltype(larger)>{larger, mask}, tile_.rows,
        [&](int64 row) AXFOLD_INLINE_LAMBDA {
          const std::byte* from = arrays.input + row * arrays.input_pitch;
          std::byte* to = tile_.data + row * tile_.pitch;
          const auto copy = [&](int64 position) AXFOLD_INLINE_LAMBDA {
            const Value x = load<T, Stored>(from + position * int64{sizeof(Stored)});
            store(to + position * int64{sizeof(T)}, x);
            return x & mask;
          };
          Value most = copy(length - kWidth);
          int64 done = 0;
          for (; done + 4 * kWidth < length; done += 4 * kWidth) {
            most = larger(most, larger(larger(copy(done), copy(done + kWidth)),
                                       larger(copy(done + 2 * kWidth), copy(done + 3 * kWidth))));
          }
          for (; done + kWidth < length; done += kWidth) most = larger(most, copy(done));
          return most;
        });
  }

  template <class Stored>
  [[gnu::noinline]] void write_rows(const RowArrays arrays, int64 length, Value offsets,
                                    Value factors) const {
    const auto write_each = [&](const auto& adjusted) AXFOLD_INLINE_LAMBDA {
      for (int64 row = 0; row < tile_.rows; ++row) {
        const std::byte* from = tile_.data + row * tile_.pitch;
        std::byte* to = arrays.out + row * arrays.out_pitch;
        const Value offset(lane_of(offsets, row));
        const Value factor(lane_of(factors, row));
        const auto write_at = [&](int64 position) AXFOLD_INLINE_LAMBDA {
          const int64 at = position * int64{sizeof(Stored)};
          store_results<Stored>(
              to + at,
              adjusted((load<T>(from + position * int64{sizeof(T)}) - offset) * factor, at));
        };
        for (int64 done = 0; done + kWidth < length; done += kWidth) write_at(done);
        write_at(length - kWidth);
      }
    };
    const auto weighted = [&](Value x, int64 at) AXFOLD_INLINE_LAMBDA {
      return x * load<T, Stored>(arrays.weight + at);
    };
    if (arrays.weight == nullptr)
      return write_each([](Value x, int64) AXFOLD_INLINE_LAMBDA { return x; });
    if (arrays.bias == nullptr) return write_each(weighted);
    write_each([&](Value x, int64 at) AXFOLD_INLINE_LAMBDA {
      return weighted(x, at) + load<T, Stored>(arrays.bias + at);
    });
  }

  // Joins all lanes of each vector_of(row).
  template <class Joiner, class VectorOf, class State = typename Joiner::State>
  AXFOLD_INLINE static State across_rows(const Joiner& neighbours, int64 rows,
                                         const VectorOf& vector_of) {
    State states[kWidth];
    int64 count = 0;
    do {
      states[count] = vector_of(count);
    } while (++count < lesser(rows, kWidth));
    for (int64 lanes = kWidth; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
      for (int64 i = 0; i < count; i += 2)
        states[i / 2] = neighbours.join(states[i], states[lesser(i + 1, count - 1)]);
    }
    return states[0];
  }

  RowTile tile_;
  int64 vectors_;
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
