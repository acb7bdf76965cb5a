// Long rows of 16-bit floats that lie side by side. They are copied to shared memory as they are,
// where twice as many fit as in registers. That hides a cluster's waits, for a second exp in
// softmax.
#pragma once

#include "axfold/detail/gpu/map/rows.hpp"

namespace axfold::detail::gpu {

template <NarrowFloat T>
AXFOLD_DEVICE Vector<T, 2> maximum_of_pairs(const Vector<T, 2>& a, const Vector<T, 2>& b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  auto word = bit_cast<uint32>(a);
  if constexpr (kSame<T, float16>) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(bit_cast<uint32>(b)));
  } else {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(bit_cast<uint32>(b)));
  }
  return bit_cast<Vector<T, 2>>(word);
#else
  return vector_of<2>(
      [&](int i) { return convert<T>(maximum(convert<float>(a[i]), convert<float>(b[i]))); });
#endif
}

// The `Rows` of core/row_formulas.hpp, for those of input 0. A warp holds one node of 16 rows. To
// copy and write it, two lanes take each position. To fold it, a lane takes a quarter of two rows.
template <RowOperation kOperation, MapShape kShape, class Index, class Narrow>
class PackedRows : RowFolds<kShape, Index, float> {
  using Folds = RowFolds<kShape, Index, float>;
  using Folds::share;

 public:
  using Value = float;

  template <class Loader>
  AXFOLD_DEVICE PackedRows(const MapGeometry& geometry, const Loader& loader)
      : Folds(geometry),
        start_(Index{share.node} * kNode),
        count_(static_cast<int>(lesser<int64>(geometry.length - start_, kNode))),
        place_(geometry.spill_offset + thread_index() / kWarpSize * kNode * kPositionBytes) {
    const auto& input = first_of(loader);
    const char* address = input.sequence(share.row) + input.reduced.offset(start_ + lane() / 2);
    AXFOLD_UNROLL
    for (int step = 0; step < kNode; step += kStep, address += input.reduced.offset(kStep))
      start_copy<true>(lane() / 2 < count_ - step,
                       place_of_vector(step / kQuarter) + step * kPositionBytes, address);
    if constexpr (kShape.is_clustered) wait_for_mailboxes();
    finish_copies();
    sync_warp();
  }

  // Folds leave out the places past a row's end.
  AXFOLD_DEVICE void pad(float /*value*/) {}

  AXFOLD_DEVICE float start_softmax() {
    const auto lowest = vector_of<2>([](int) { return convert<Narrow>(-infinity<float>()); });
    auto largest = lowest;
    by_wholeness([&](bool is_whole) {
      AXFOLD_UNROLL
      for (int i = 0; i < kQuarter; ++i) {
        const uint32 pair = select_word(is_whole || i < left_in_quarter(),
                                        bit_cast<uint32>(pair_at(0, i)), bit_cast<uint32>(lowest));
        largest = maximum_of_pairs(largest, bit_cast<Vector<Narrow, 2>>(pair));
      }
    });
    return across_quarters(Larger<float>{}, convert<float>(largest[0]), convert<float>(largest[1]));
  }

  template <class Function>
  AXFOLD_DEVICE RowPair<float> start_norm(const Function& function) {
    return fold(LargerAndAdder<float>{}, 0,
                [&](float x, float none) { return RowPair<float>{abs(x), function(x, none)}; });
  }

  template <class Function>
  AXFOLD_DEVICE auto sum(float context, const Function& function) {
    context_ = context;
    return fold(Adder<float, decltype(function(context, context))>{}, context, function);
  }

  AXFOLD_DEVICE static bool all(bool condition) { return vote<kWarpSize>(!condition) == 0; }

  AXFOLD_DEVICE void multiply(float factor) { scale_ = factor; }

  AXFOLD_DEVICE void finish(float offset, float factor) { offset_ = offset, factor_ = factor; }

  template <class Loader, class Writer, class Values>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer, const Values& values) const {
    const auto scales = of_rows<8>(scale_, lane() % 2);
    const auto contexts = of_rows<8>(context_, lane() % 2);
    const auto offsets = of_rows<8>(offset_, lane() % 2);
    const auto factors = of_rows<8>(factor_, lane() % 2);
    const auto cursor = loader.sequence(share.row);
    const auto result = [&](const auto& others, Narrow element, int row) {
      // First, what the last sum made of it.
      float x = scaled(element, scales[row]);
      if constexpr (kOperation != rms_norm) x = x - contexts[row];
      if constexpr (kOperation == softmax) x = exp_of_nonpositive(x);
      if constexpr (kOperation == log_softmax || kOperation == layer_norm) x = x - offsets[row];
      return values(others, kOperation == log_softmax ? x : x * factors[row]);
    };
    AXFOLD_KEEP_LOOP
    for (int quarter = 0; quarter * kQuarter < count_; ++quarter) {
      const int own = quarter * kQuarter + lane() / 2;
      const int place = place_of_vector(quarter) + quarter * kQuarter * kPositionBytes;
      char* const out = writer.sequence(share.row) + writer.reduced.offset(start_ + own);
      AXFOLD_UNROLL
      for (int step = 0; step < kQuarter; step += kStep) {
        if (step >= count_ - own) break;
        const auto others = loader.template across<8>(cursor, start_ + own, step);
        const auto x = load_shared<Vector<Narrow, 8>, 16>({place, step * kPositionBytes});
        writer.template put<true>(
            out, step, vector_of<8>([&](int row) { return result(others[row], x[row], row); }));
      }
    }
  }

 private:
  using enum RowOperation;
  static constexpr int kWarpSize = 32;
  static constexpr int kNode = kShape.node();
  static constexpr int kQuarter = kNode / 4;
  static constexpr int kStep = kWarpSize / 2;  // positions that a warp copies or writes at once
  static constexpr int kPositionBytes = 16 * sizeof(Narrow);
  static_assert(kShape.warp_size == kWarpSize && kShape.teams() == 16 && kShape.vector == 8);

  AXFOLD_DEVICE static int lane() { return thread_index() & (kWarpSize - 1); }

  template <class Loader>
  AXFOLD_DEVICE static const auto& first_of(const Loader& loader) {
    if constexpr (requires { loader.first; }) {
      return first_of(loader.first);
    } else {
      return loader;
    }
  }

  // A position's place is its exclusive or with its quarter's number, so quarters take different
  // banks. This is for the lane's vector, less whole steps.
  [[nodiscard]] AXFOLD_DEVICE int place_of_vector(int quarter) const {
    return place_ + (lane() ^ 2 * quarter) * 16;
  }

  // The lane's two rows, at a position of its quarter. `first` is a multiple of 4.
  [[nodiscard]] AXFOLD_DEVICE Vector<Narrow, 2> pair_at(int first, int i) const {
    const int position = lane() / 8 * kQuarter + first + (i % 4 ^ lane() / 8);
    return load_shared<Vector<Narrow, 2>, 4>(
        {place_ + position * kPositionBytes + lane() % 8 * 4, i / 4 * 4 * kPositionBytes});
  }

  [[nodiscard]] AXFOLD_DEVICE int left_in_quarter() const { return count_ - lane() / 8 * kQuarter; }

  // Most nodes are whole, and get code of their own.
  template <class Visit>
  AXFOLD_DEVICE void by_wholeness(const Visit& visit) const {
    if (count_ == kNode) return visit(true);
    if (count_ > 0) visit(false);
  }

  // The values for a run of kCount rows. The first 8 teams have the even rows.
  template <int kCount>
  AXFOLD_DEVICE static Vector<float, kCount> of_rows(float value, int run) {
    return vector_of<kCount>([&](int i) {
      const int team = run * (kCount / 2) + i / 2 + i % 2 * 8;
      return bit_cast<float>(word_of_lane<kWarpSize>(bit_cast<uint32>(value), team, ~0U));
    });
  }

  AXFOLD_DEVICE static float scaled(Narrow x, float scale) {
    const auto wide = convert<float>(x);
    return kOperation == layer_norm || kOperation == rms_norm ? wide * scale : wide;
  }

  // The loop stays one, since a lane has too many elements for the instruction cache.
  template <class Joiner, class Function>
  AXFOLD_DEVICE auto fold(const Joiner& joiner, float context, const Function& function) {
    constexpr int kBatch = kQuarter / 4;
    const auto scales = of_rows<2>(scale_, lane() % 8);
    const auto contexts = of_rows<2>(context, lane() % 8);
    auto batches = vector_of<8>([&](int) { return joiner.neutral(); });  // of both rows in turn
    by_wholeness([&](bool is_whole) {
      AXFOLD_KEEP_LOOP
      for (int first = 0; first < kQuarter; first += kBatch) {
        const auto pairs = vector_of<kBatch>([&](int i) { return pair_at(first, i); });
        batches = vector_of<8>([&](int i) {
          const auto term = [&](int j) {
            float x = scaled(pairs[j][i % 2], scales[i % 2]);
            return select(is_whole || j < left_in_quarter() - first, function(x, contexts[i % 2]),
                          joiner.neutral());
          };
          return i < 6 ? batches[i + 2] : fold_subtree<kBatch>(joiner, term, 0, 1);
        });
      }
    });
    const auto of_row = [&](int row) {
      return fold_subtree<4>(joiner, [&](int i) { return batches[2 * i + row]; }, 0, 1);
    };
    return across_quarters(joiner, of_row(0), of_row(1));
  }

  template <class Joiner, class State>
  AXFOLD_DEVICE State across_quarters(const Joiner& joiner, const State& even, const State& odd) {
    const bool has_odd = lane() / 8 % 2 == 1;
    const State half =
        joiner.join(select(has_odd, odd, even), gpu::exchange(select(has_odd, even, odd), 8));
    return Folds::across_nodes(joiner, across_team<kShape>(joiner, half));
  }

  Index start_;  // of the warp's node
  int count_;    // of its positions, if any
  int place_;    // in shared memory
  // Of the team's row.
  float scale_ = 1;
  float context_ = 0;
  float offset_ = 0;
  float factor_ = 1;
};

template <RowOperation kOperation, MapShape kShape, class Index, class Narrow, class Loader,
          class Writer, class Values>
AXFOLD_DEVICE void normalize_packed_rows(const MapGeometry& geometry, const Loader& loader,
                                         const Writer& writer, const Values& values) {
  PackedRows<kOperation, kShape, Index, Narrow> rows(geometry, loader);
  normalize<kOperation>(rows, static_cast<float>(static_cast<int32>(geometry.length)),
                        static_cast<float>(geometry.eps));
  rows.write(loader, writer, values);
}

}  // namespace axfold::detail::gpu
