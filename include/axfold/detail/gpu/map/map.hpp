// The kernel of a map, and the loads and stores that row operations share with it.
#pragma once

#include "axfold/detail/gpu/map/geometry.hpp"
#include "axfold/detail/gpu/traced.hpp"

namespace axfold::detail::gpu {

// to_result of each. Hopper rounds two at a time, and its NaN lies above every other pattern.
template <class T, class From, int kCount>
AXFOLD_DEVICE Vector<T, kCount> to_results(const Vector<From, kCount>& values) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if constexpr (NarrowFloat<T> && kSame<From, float>) {
    const auto pairs = vector_of<(kCount + 1) / 2>([&](int i) {
      const float low = values[2 * i];
      const float high = values[lesser(2 * i + 1, kCount - 1)];
      uint32 pair = 0;
      if constexpr (kSame<T, float16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      }
      asm("min.s16x2 %0, %0, %1;" : "+r"(pair) : "r"(kSame<T, float16> ? 0x7E007E00 : 0x7FC07FC0));
      return pair;
    });
    if constexpr (kCount == 1) {
      return {{bit_cast<T>(static_cast<uint16>(pairs[0]))}};
    } else {
      return bit_cast<Vector<T, kCount>>(pairs);
    }
  }
#endif
  return vector_of<kCount>([&](int i) { return to_result<T>(values[i]); });
}

// Its vectors are adjacent elements.
template <class T, Placement kPlacement>
struct ArrayWriter {
  using Element = T;

  char* data;
  IndexMap<kPlacement.kept_rank> kept;
  IndexMap<kPlacement.reduced_rank> reduced;

  [[nodiscard]] AXFOLD_DEVICE char* sequence(int64 row) const { return data + kept.offset(row); }

  template <bool kIsAcross = false, class Index, class From, int kCount>
  AXFOLD_DEVICE void put(char* row, Index position, const Vector<From, kCount>& values) const {
    constexpr bool kIsDense =
        !kIsAcross && kPlacement.access == Access::adjacent && kPlacement.reduced_rank == 1;
    store<kPlacement.alignment>(
        in_global_memory(row + (kIsDense ? position * int64{sizeof(T)} : reduced.offset(position))),
        to_results<T>(values));
  }
};

// Stores a node's vectors, which a warp gives in order, at any address. Each lane writes the
// aligned 16 bytes that start in the vector before its own.
template <class T, int kWarpSize>
class RealigningStorer {
 public:
  using Results = Vector<T, 16 / sizeof(T)>;

  // The whole warp calls it. A vector at either end of the node is also written as it is.
  AXFOLD_DEVICE void put(char* address, const Results& results, int lane, bool follows_one,
                         bool is_at_an_end) {
    const auto own = bit_cast<Vector<uint32, 4>>(results);
    auto words = vector_of<8>([&](int i) {
      return i >= 4 ? own[i - 4]
                    : word_of_lane<kWarpSize>(select_word(lane == kWarpSize - 1, last_[i], own[i]),
                                              lane - 1, ~0U);
    });
    last_ = own;
    const auto skipped = static_cast<int>(-reinterpret_cast<uint64>(address) & (16 - sizeof(T)));
    AXFOLD_UNROLL
    for (int step = 2; step > 0; step /= 2) {
      AXFOLD_UNROLL
      for (int i = 0; i < 4 + step; ++i)
        words[i] = (skipped & 4 * step) != 0 ? words[i + step] : words[i];
    }
    if (follows_one) {
      store<16>(in_global_memory(address + skipped - 16),
                shifted_out<Results>(vector_of<5>([&](int i) { return words[i]; }), skipped & 3));
    }
    if (is_at_an_end) store<sizeof(T)>(in_global_memory(address), results);
  }

 private:
  Vector<uint32, 4> last_{};
};

// A lane's number in its team, and its team's in the warp. Across rows the teams alternate, so that
// neighbouring lanes have neighbouring vectors.
template <MapShape kShape>
AXFOLD_DEVICE int lane_in_team() {
  return thread_index() / (kShape.is_across ? kShape.teams() : 1) % kShape.team;
}

template <MapShape kShape>
AXFOLD_DEVICE int team_in_warp() {
  return thread_index() / (kShape.is_across ? 1 : kShape.team) % kShape.teams();
}

// One lane's elements.
template <MapShape kShape, class Index>
class Share {
 public:
  // The teams that have different elements at one position.
  static constexpr int kVectorsAcross = kShape.teams() / kShape.rows();

  AXFOLD_DEVICE explicit Share(const MapGeometry& geometry, int row_in_band = 0)
      : lane(lane_in_team<kShape>()) {
    const Index warp = Index{block_index()} * (block_threads() / kShape.warp_size) +
                       thread_index() / kShape.warp_size;
    const auto [group, of_row] = geometry.nodes.divide(warp);
    const auto rows = static_cast<Index>(geometry.rows);
    const auto length = static_cast<Index>(geometry.length);
    const Index start = of_row * kShape.node();
    node = static_cast<int>(of_row);
    row = group * kShape.teams() + team_in_warp<kShape>() % kVectorsAcross * kShape.rows();
    row = (row << kShape.band_levels) + row_in_band;
    first = start + (kShape.is_across
                         ? thread_index() % kShape.warp_size / kVectorsAcross * kShape.vectors
                         : lane * kShape.vector);
    last_vector_ = (length & -kShape.positions()) - kShape.positions();
    is_node_empty = start >= length;
    is_whole_ = start + kShape.node() <= length && row < rows;
    if (row < rows)
      left = static_cast<int>(greater<Index>(lesser<Index>(length - first, kShape.node()), 0));
    row = lesser(row, rows - kShape.rows());
  }

  // Of its i-th vector, from the first.
  AXFOLD_DEVICE static constexpr int offset(int i) {
    return kShape.is_across ? i : i * kShape.vector * kShape.team;
  }

  [[nodiscard]] AXFOLD_DEVICE bool has(int i) const {
    return offset(i) + kShape.positions() <= left;
  }

  // Calls take(element, number) for each place, whether the row has it or not.
  template <class Loader, class Take>
  AXFOLD_DEVICE void read(const Loader& loader, const Take& take) const {
    in_batches<kShape.vectors>(
        loader, [&](const auto& elements, int i, auto /*position*/, bool /*exists*/) {
          AXFOLD_UNROLL
          for (int j = 0; j < kShape.vector; ++j) take(elements[j], i * kShape.vector + j);
        });
  }

  // Writes result(element, number) for each of its elements.
  template <int kBatch, class Loader, class Writer, class Result>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer, const Result& result) const {
    char* const out = recomputed(writer.sequence(row));
    const auto results = [&](const auto& elements, int i) {
      return vector_of<kShape.vector>(
          [&](int j) { return result(elements[j], i * kShape.vector + j); });
    };
    if constexpr (kShape.realigns) {
      static_assert(kShape.team == kShape.warp_size);
      using T = typename Writer::Element;
      RealigningStorer<T, kShape.warp_size> storer;
      char* const start = out + first * int64{sizeof(T)};
      in_batches<kBatch>(loader, [&](const auto& elements, int i, auto /*position*/, bool exists) {
        const bool is_first = i == 0 && lane == 0;
        const bool is_last = (i == kShape.vectors - 1 && lane == kShape.team - 1) ||
                             offset(i) + 2 * kShape.vector > left;
        storer.put(start + offset(i) * int64{sizeof(T)}, to_results<T>(results(elements, i)), lane,
                   exists && !is_first, exists && (is_first || is_last));
      });
    } else {
      in_batches<kBatch>(loader, [&](const auto& elements, int i, auto position, bool exists) {
        if (exists) writer.template put<kShape.is_across>(out, position, results(elements, i));
      });
    }
  }

  // The number of its vector that the row ends within, or -1. Reading and writing leave that out.
  [[nodiscard]] AXFOLD_DEVICE int tail() const {
    const int whole = left & -kShape.vector;
    return kShape.has_tail && whole != left && whole % offset(1) == 0 &&
                   whole < offset(kShape.vectors)
               ? whole / offset(1)
               : -1;
  }

  // Writes result(element, j) for the j-th element there.
  template <class Loader, class Writer, class Result>
  AXFOLD_DEVICE void write_tail(const Loader& loader, const Writer& writer,
                                const Result& result) const {
    const Index start = last_vector_ + kShape.vector;
    AXFOLD_KEEP_LOOP
    for (int j = 0; j < left % kShape.vector; ++j) {
      const auto value = result(loader.one(loader.sequence(row), start + j), j);
      writer.put(writer.sequence(row), start + j, vector_of<1>([&](int) { return value; }));
    }
  }

  int lane;  // in its team
  int node;
  Index row;  // the first of its vectors
  Index first;
  int left = 0;  // positions from there to the row's end, up to a node's
  bool is_node_empty;

 private:
  // Calls visit(elements, i, position, exists) for each vector. kBatch of them are loaded first,
  // since the compiler could move no load past a store. It drops the inputs that go unused.
  template <int kBatch, class Loader, class Visit>
  AXFOLD_DEVICE void in_batches(const Loader& loader, const Visit& visit) const {
    const auto cursor = recomputed(loader.sequence(row));
    const Index from_first = recomputed(first);
    const auto run = [&](const auto& position_of, bool is_whole) {
      AXFOLD_UNROLL
      for (int from = 0; from < kShape.vectors; from += kBatch) {
        const auto vectors = vector_of<kBatch>([&](int i) {
          const Index position = position_of(lesser(from + i, kShape.vectors - 1));
          if constexpr (kShape.is_across) {
            return loader.template across<kShape.vector>(cursor, position, 0);
          } else {
            return loader.template along<kShape.vector>(cursor, position);
          }
        });
        issue_loads();
        AXFOLD_UNROLL
        for (int i = from; i < from + kBatch; ++i) {
          if (i < kShape.vectors) visit(vectors[i - from], i, position_of(i), is_whole || has(i));
        }
      }
    };
    // Addresses are much of the work for single elements, and take registers beside a long row.
    if ((kShape.vector == 1 || kShape.nodes > 1) && is_whole_)
      return run([&](int i) { return from_first + offset(i); }, true);
    // Lanes past the end repeat the last vector, so that no load is in a branch.
    run([&](int i) { return lesser<Index>(from_first + offset(i), last_vector_); }, false);
  }

  Index last_vector_;
  bool is_whole_;
};

template <MapShape kShape, class Index, class Loader, class Writer, class Values>
AXFOLD_DEVICE void map(const MapGeometry& geometry, const Loader& loader, const Writer& writer,
                       const Values& values) {
  const Share<kShape, Index> share(geometry);
  share.template write<kShape.vectors>(loader, writer,
                                       [&](const auto& x, int /*number*/) { return values(x); });
  if (share.tail() >= 0)
    share.write_tail(loader, writer, [&](const auto& x, int /*j*/) { return values(x); });
}

}  // namespace axfold::detail::gpu
