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
// If the last warps have only 8 rows, both lanes take those, and write the same values.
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
      start_copy<true>(
          lane() / 2 < count_ - step,
          place_of_vector((step & -kQuarter) | lane() / 2) + step % kQuarter * kPositionBytes,
          address);
    if constexpr (kShape.is_clustered) wait_for_mailboxes();
    finish_copies();
    sync_warp();
  }

  // The norms leave out the places past a row's end, since 16 bits cannot hold their padding.
  AXFOLD_DEVICE void pad(float /*value*/) {}

  AXFOLD_DEVICE float start_softmax() {
    const auto lowest = [](int) { return convert<Narrow>(-infinity<float>()); };
    auto largest = vector_of<2>(lowest);
    if (count_ > 0) {
      AXFOLD_KEEP_LOOP
      for (int position = kNode - kStep + lane() / 2; position >= count_; position -= kStep)
        store<16>(shared_memory<char>(place_of_vector(position)), vector_of<8>(lowest));
      sync_warp();
      AXFOLD_UNROLL
      for (int i = 0; i < kQuarter; ++i) largest = maximum_of_pairs(largest, pair_at(0, i));
    }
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
      return values(
          others, result_of_element<kOperation>(convert<float>(element), scales[row], contexts[row],
                                                offsets[row], factors[row]));
    };
    // Of positions. A step of softmax is long enough by itself.
    constexpr int kUnrolled = kOperation == softmax ? kStep : kQuarter;
    AXFOLD_KEEP_LOOP
    for (int first = lane() / 2; first < count_; first += kUnrolled) {
      char* const out = writer.sequence(share.row) + writer.reduced.offset(start_ + first);
      AXFOLD_UNROLL
      for (int step = 0; step < kUnrolled; step += kStep) {
        if (step >= count_ - first) break;
        const auto others = loader.template across<8>(cursor, start_ + first, step);
        const auto x =
            load_shared<Vector<Narrow, 8>, 16>({place_of_vector(first), step * kPositionBytes});
        writer.template put<true>(
            out, step, vector_of<8>([&](int row) { return result(others[row], x[row], row); }));
      }
    }
  }

 private:
  using enum RowOperation;
  static constexpr bool kIsNorm = kOperation == layer_norm || kOperation == rms_norm;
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
  // banks. The lane has one of the two vectors there.
  [[nodiscard]] AXFOLD_DEVICE int place_of_vector(uint32 position) const {
    return place_ + static_cast<int>(position ^ position / kQuarter) * kPositionBytes +
           lane() % 2 * 16;
  }

  // The lane's two rows, at a position of its quarter. `first` is a multiple of 4.
  [[nodiscard]] AXFOLD_DEVICE Vector<Narrow, 2> pair_at(int first, int i) const {
    const int position = lane() / 8 * kQuarter + first + (i % 4 ^ lane() / 8);
    return load_shared<Vector<Narrow, 2>, 4>(
        {place_ + position * kPositionBytes + lane() % 8 * 4, i / 4 * 4 * kPositionBytes});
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
    return kIsNorm ? wide * scale : wide;
  }

  // The loop stays one, since a lane has too many elements for the instruction cache.
  template <class Joiner, class Function>
  AXFOLD_DEVICE auto fold(const Joiner& joiner, float context, const Function& function) {
    constexpr int kBatches = kIsNorm ? 4 : 8;
    constexpr int kBatch = kQuarter / kBatches;
    const auto scales = of_rows<2>(scale_, lane() % 8);
    const auto contexts = of_rows<2>(context, lane() % 8);
    auto batches =
        vector_of<2 * kBatches>([&](int) { return joiner.neutral(); });  // of both rows in turn
    const int left = count_ - lane() / 8 * kQuarter;
    const auto fold_batches = [&](bool is_whole) {
      AXFOLD_KEEP_LOOP
      for (int first = 0; first < kQuarter; first += kBatch) {
        const auto pairs = vector_of<kBatch>([&](int i) { return pair_at(first, i); });
        batches = vector_of<2 * kBatches>([&](int i) {
          const auto term = [&](int j) {
            float x = scaled(pairs[j][i % 2], scales[i % 2]);
            return select(is_whole || j < left - first, function(x, contexts[i % 2]),
                          joiner.neutral());
          };
          return i / 2 < kBatches - 1 ? batches[i + 2] : fold_subtree<kBatch>(joiner, term, 0, 1);
        });
      }
    };
    if (count_ == kNode || (count_ > 0 && !kIsNorm)) {
      fold_batches(true);
    } else if (count_ > 0) {
      fold_batches(false);
    }
    const auto of_row = [&](int row) {
      return fold_subtree<kBatches>(joiner, [&](int i) { return batches[2 * i + row]; }, 0, 1);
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

}  // namespace axfold::detail::gpu
