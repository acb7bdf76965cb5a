// The `Rows` of core/row_formulas.hpp, for a few rows in the cache. Each pass reads them where they
// are, since a copy of a long row would push the row itself out.
#pragma once

#include "cpu/simd/row_folds.hpp"
#include "cpu/simd/store.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <RowOperation kOperation, class Stored>
class CachedRows {
  using T = Held<Stored>;

 public:
  using Value = Pack<T>;

  static void run(const RowBatch& batch) {
    CachedRows rows(batch);
    normalize<kOperation>(rows, Value(batch.length), Value(batch.eps));
  }

  AXFOLD_INLINE void pad(const Value& values) {
    if (batch_.length % kWidth == 0) return;
    const auto is_element = lanes_of_tail<T>(batch_.length);
    for (int64 row = 0; row < batch_.rows; ++row)
      tails_[row] = select(is_element, tails_[row], Value(lane_of(values, row)));
  }

  AXFOLD_INLINE Value start_softmax() {
    pad(-infinity<Value>());
    return across_rows<T, OfNeighbours<Larger>>(batch_.rows, [&](int64 row) AXFOLD_INLINE_LAMBDA {
      const std::byte* input = input_of(row);
      const auto at = [&](int64 position) AXFOLD_INLINE_LAMBDA { return read(input, position); };
      Value largest = batch_.length % kWidth == 0 ? -infinity<Value>() : tails_[row];
      int64 done = 0;
      for (; done + 4 * kWidth <= batch_.length; done += 4 * kWidth) {
        largest =
            at_least(largest, at_least(at_least(at(done), at(done + kWidth)),
                                       at_least(at(done + 2 * kWidth), at(done + 3 * kWidth))));
      }
      for (; done + kWidth <= batch_.length; done += kWidth) largest = at_least(largest, at(done));
      return largest;
    });
  }

  template <class Function>
  AXFOLD_INLINE RowPair<Value> start_norm(const Function& function) {
    pad(Value(-0.0));
    return fold<false, BothJoiners<Larger, Tree>, BothJoiners<OfNeighbours<Larger>, Tree>>(
        Value(0), [&](Value x, Value none)
                      AXFOLD_INLINE_LAMBDA { return RowPair<Value>{abs(x), function(x, none)}; });
  }

  AXFOLD_INLINE static bool all(const auto& condition) { return all_lanes(condition); }

  template <class Function>
  AXFOLD_INLINE auto sum(const Value& contexts, const Function& function) {
    contexts_ = contexts;
    if constexpr (kSame<decltype(function(*tails_, contexts)), Value>) {
      return fold<kIsNorm, Tree, Tree>(contexts, function);
    } else {
      // The second sum of log_softmax is a count, and so is exact in any order.
      using Second = If<kOperation == log_softmax, Sum<Value, int64>, Tree>;
      return fold<kIsNorm, BothJoiners<Tree, Second>, BothJoiners<Tree, Tree>>(contexts, function);
    }
  }

  AXFOLD_INLINE void multiply(const Value& factors) {
    scales_ = factors;
    if (batch_.length % kWidth == 0) return;
    for (int64 row = 0; row < batch_.rows; ++row)
      tails_[row] = tails_[row] * Value(lane_of(factors, row));
  }

  AXFOLD_INLINE void finish(const Value& offsets, const Value& factors) const {
    if constexpr (kIsNorm) {
      const std::byte* weight = batch_.weight;
      const std::byte* bias = batch_.bias;
      if (kOperation == layer_norm && bias != nullptr) {
        return write(offsets, factors, [&](Value x, int64 position) AXFOLD_INLINE_LAMBDA {
          return x * read(weight, position) + read(bias, position);
        });
      }
      if (weight != nullptr) {
        return write(offsets, factors, [&](Value x, int64 position) AXFOLD_INLINE_LAMBDA {
          return x * read(weight, position);
        });
      }
    }
    write(offsets, factors, [](Value x, int64 /*position*/) AXFOLD_INLINE_LAMBDA { return x; });
  }

 private:
  using enum RowOperation;
  using Tree = OfNeighbours<Sum<Value, int64>>;
  using Larger = Maxima<Value, false>;
  static constexpr bool kIsNorm = kOperation == layer_norm || kOperation == rms_norm;
  static constexpr int64 kWidth = kLanes<T>;

  AXFOLD_INLINE explicit CachedRows(const RowBatch& batch)
      : batch_(batch), last_(greater<int64>(batch.length - kWidth, 0)) {
    if constexpr (kWidth > 1) {
      if (batch.length % kWidth == 0) return;
      const Tag<SignedOf<T>> d;
      const auto skipped = static_cast<SignedOf<T>>((batch.length & -kWidth) - last_);
      const auto lanes =
          hn::IndicesFromVec(Tag<T>(), hn::And(hn::Iota(d, skipped), hn::Set(d, kWidth - 1)));
      for (int64 row = 0; row < batch.rows; ++row)
        tails_[row] = Value(hn::TableLookupLanes(read(input_of(row), last_).raw, lanes));
    }
  }

  AXFOLD_INLINE static Value read(const std::byte* row, int64 position) {
    return load<T, Stored>(row + position * int64{sizeof(Stored)});
  }

  [[nodiscard]] AXFOLD_INLINE const std::byte* input_of(int64 row) const {
    return batch_.input + row * batch_.input_pitch;
  }

  [[nodiscard]] AXFOLD_INLINE std::byte* exponentials_of(int64 row) const {
    return batch_.tile + row * batch_.tile_pitch;
  }

  // `Along` joins a row's vectors, and `Across` their lanes. Meanwhile it fetches what is upcoming.
  template <bool kIsScaled, class Along, class Across, class Function>
  AXFOLD_INLINE auto fold(const Value& contexts, const Function& function) {
    const int64 whole = batch_.length / kWidth;
    const std::byte* next_input = batch_.next_input.data;
    const std::byte* next_out = batch_.next_out.data;
    const int64 input_step = batch_.next_input.step * kWidth;
    const int64 out_step = batch_.next_out.step * kWidth;
    const int64 fetch_from = input_step == 0 && out_step == 0 ? whole : 0;
    return across_rows<T, Across>(batch_.rows, [&](int64 row) AXFOLD_INLINE_LAMBDA {
      const std::byte* input = input_of(row);
      std::byte* exponentials = exponentials_of(row);
      const Value context(lane_of(contexts, row));
      const Value scale(lane_of(scales_, row));
      const auto vector = [&](int64 i) AXFOLD_INLINE_LAMBDA {
        if (i >= fetch_from) {
          __builtin_prefetch(next_input = opaque(displaced(next_input, input_step)), 0, 2);
          __builtin_prefetch(next_out = opaque(displaced(next_out, out_step)), 1, 2);
        }
        Value x;
        if (kWidth == 1 || i < whole) [[likely]] {
          x = kIsScaled ? read(input, i * kWidth) * scale : read(input, i * kWidth);
        } else {
          x = tails_[row];
        }
        const auto term = function(x, context);
        if constexpr (kOperation == softmax) store(exponentials + i * int64{sizeof(Value)}, x);
        return term;
      };
      return fold_vectors<T, Along>(vector, batch_.length);
    });
  }

  // The last vector overlaps the one before it, and is read first, since `out` may be the input.
  template <class Adjust>
  AXFOLD_INLINE void write(const Value& offsets, const Value& factors, const Adjust& adjust) const {
    for (int64 row = 0; row < batch_.rows; ++row) {
      const std::byte* from = kOperation == softmax ? exponentials_of(row) : input_of(row);
      std::byte* to = batch_.out + row * batch_.out_pitch;
      const Value scale(lane_of(scales_, row));
      const Value context(lane_of(contexts_, row));
      const Value offset(lane_of(offsets, row));
      const Value factor(lane_of(factors, row));
      const auto result_at = [&](int64 position) AXFOLD_INLINE_LAMBDA {
        if constexpr (kOperation == softmax)
          return load<T>(from + position * int64{sizeof(T)}) * factor;
        return adjust(
            result_of_element<kOperation>(read(from, position), scale, context, offset, factor),
            position);
      };
      const int64 end = last_;
      const Value last = result_at(end);
      for (int64 done = 0; done < end; done += kWidth)
        store_results<Stored>(to + done * int64{sizeof(Stored)}, result_at(done));
      store_results<Stored>(to + end * int64{sizeof(Stored)}, last);
    }
  }

  RowBatch batch_;
  int64 last_;           // where a row's last vector starts
  Value tails_[kWidth];  // of each row, the vector that it ends within, scaled and padded
  // A lane for each row.
  Value scales_{1};
  Value contexts_{0};  // of the last sum
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
