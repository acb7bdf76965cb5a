// The kernels that know no reducer, and this instruction set's Target.
#include "cpu/simd/load.hpp"
#include "cpu/simd/parts.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {
namespace {

// For rows that lie side by side: a vector of each of a few columns is transposed in its blocks.
// The last columns go first, since they may write into the next row. The last rows overlap.
template <class T, class Stored>
[[gnu::noinline]] void convert_across(const RowsToConvert& given) {
  constexpr int kWords = Transposed<T>::kWords;
  const RowsToConvert job = given;
  const int64 rows = lesser(job.rows, kLanes<T>);
  for (int64 next = 0; next < job.rows; next += kLanes<T>) {
    const int64 row = lesser(next, job.rows - rows);
    for (int64 first = (job.count - 1) & -kWords; first >= 0; first -= kWords) {
      const Transposed<T> words([&](int i) AXFOLD_INLINE_LAMBDA {
        const std::byte* from =
            job.from + row * job.row_stride + lesser(first + i, job.count - 1) * job.step;
        prefetch(from, job.ahead);
        return load<T, Stored>(from);
      });
      std::byte* to = job.to + row * job.pitch + first * int64{sizeof(T)};
      AXFOLD_UNROLL
      for (int i = 0; i < kLanes<T>; ++i, to += job.pitch) {
        if (i == rows) break;
        const Pack<T> blocks = words.element(i % kWords);
        __builtin_memcpy(
            to, reinterpret_cast<const std::byte*>(&blocks) + i / kWords * kTransposedBytes,
            kTransposedBytes);
      }
    }
  }
}

// The same for at least a vector of rows, which have kCount numbers and are to have no gaps.
template <int kCount, class T, class Stored>
AXFOLD_INLINE void convert_interleaved(const RowsToConvert& job) {
  for (int64 next = 0; next < job.rows; next += kLanes<T>) {
    const int64 row = lesser(next, job.rows - kLanes<T>);
    Pack<T> columns[kCount];
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const std::byte* from = job.from + row * int64{sizeof(Stored)} + i * job.step;
      prefetch(from, job.ahead);
      columns[i] = load<T, Stored>(from);
    }
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) AXFOLD_INLINE_LAMBDA {
      std::byte* to = job.to + row * job.pitch;
      (store(to + kIndex * sizeof(Pack<T>), interleaved_lanes<kIndex>(columns)), ...);
    }(std::make_integer_sequence<int, kCount>{});
  }
}

// Of `rows` rows from `row` on, the numbers from `first` on.
template <class T, class Stored>
AXFOLD_INLINE void convert_one_by_one(const RowsToConvert& job, int64 row, int64 rows,
                                      int64 first) {
  for (const int64 end = row + rows; row < end && first < job.count; ++row) {
    for (int64 at = first; at < job.count; ++at) {
      write(job.to + row * job.pitch + at * int64{sizeof(T)},
            convert<T>(read<Stored>(job.from + row * job.row_stride + at * job.step)));
    }
  }
}

// Up to kStep rows that lie side by side, such as the channels of pixels, are taken together.
template <int kStep, class T, class Stored>
AXFOLD_INLINE void convert_spaced(const RowsToConvert& job) {
  constexpr int64 kVectorBytes = kLanes<T> * sizeof(Stored);
  const int64 together = job.row_stride == sizeof(Stored) ? kStep : 1;
  for (int64 row = 0; row < job.rows; row += together) {
    const std::byte* from = job.from + row * job.row_stride;
    std::byte* to = job.to + row * job.pitch;
    const int64 rows = lesser(together, job.rows - row);
    const int64 vectors =
        lesser(ceil_div(job.count, kLanes<T>), (job.limit - from) / (kStep * kVectorBytes));
    // The last of several rows' vectors goes first, since it may write into the next row.
    for (int64 next = 0, vector = vectors - 1; next < vectors; vector = next++) {
      if constexpr (kStep == 1) vector = next;
      Pack<T> mixed[kStep];
      AXFOLD_UNROLL
      for (int i = 0; i < kStep; ++i) {
        const std::byte* at = from + (vector * kStep + i) * kVectorBytes;
        if (i * kVectorBytes % kCacheLine == 0) prefetch(at, job.ahead);
        mixed[i] = load<T, Stored>(at);
      }
      [&]<int... kRow>(std::integer_sequence<int, kRow...>) AXFOLD_INLINE_LAMBDA {
        std::byte* first = to + vector * int64{sizeof(Pack<T>)};
        ((kRow < rows ? store(first + kRow * job.pitch, spaced_lanes<kRow>(mixed)) : void()), ...);
      }(std::make_integer_sequence<int, kStep>{});
    }
    convert_one_by_one<T, Stored>(job, row, rows, vectors * kLanes<T>);
  }
}

// The last vector of a row overlaps the one before it.
template <class T, class Stored>
AXFOLD_INLINE void convert_reversed(const RowsToConvert& job) {
  for (int64 row = 0; row < job.rows; ++row) {
    for (int64 next = 0; next < job.count; next += kLanes<T>) {
      const int64 first = lesser(next, job.count - kLanes<T>);
      const std::byte* from = job.from + row * job.row_stride + (first + kLanes<T> - 1) * job.step;
      prefetch(from, job.ahead);
      store(job.to + row * job.pitch + first * int64{sizeof(T)},
            Pack<T>(Reverse(Tag<T>(), load<T, Stored>(from).raw)));
    }
  }
}

// Each row is one number.
template <class T, class Stored>
AXFOLD_INLINE void convert_broadcast(const RowsToConvert& job) {
  for (int64 row = 0; row < job.rows; ++row) {
    const Pack<T> same(convert<T>(read<Stored>(job.from + row * job.row_stride)));
    for (int64 at = 0; at < job.count; at += kLanes<T>)
      store(job.to + row * job.pitch + at * int64{sizeof(T)}, same);
  }
}

template <class T, class Stored>
void convert_rows(const RowsToConvert& given) {
  constexpr int64 kSize = sizeof(Stored);
  const RowsToConvert job = given;
  if (job.step == kSize) return convert_spaced<1, T, Stored>(job);
  if (job.step == 0) return convert_broadcast<T, Stored>(job);
  if constexpr (kConvertsInVectors<T, Stored>) {
    if (job.step == 2 * kSize) return convert_spaced<2, T, Stored>(job);
    if (job.step == 3 * kSize) return convert_spaced<3, T, Stored>(job);
    if (job.step == 4 * kSize) return convert_spaced<4, T, Stored>(job);
    if (job.row_stride == kSize && job.rows > 1) {
      if (job.rows >= kLanes<T> && job.pitch == job.count * int64{sizeof(T)}) {
        if (job.count == 2) return convert_interleaved<2, T, Stored>(job);
        if (job.count == 3) return convert_interleaved<3, T, Stored>(job);
        if (job.count == 4) return convert_interleaved<4, T, Stored>(job);
      }
      const int64 reach = greater<int64>((job.count - 1) * job.step, 0) + kLanes<T> * kSize;
      if (reach <= job.limit - job.from) return convert_across<T, Stored>(given);
    }
    if (job.step == -kSize && job.count >= kLanes<T>) return convert_reversed<T, Stored>(job);
  }
  convert_one_by_one<T, Stored>(job, 0, job.rows, 0);
}

// Block i of vector j becomes block j of vector i.
template <class T, int kBlocks>
AXFOLD_INLINE void transpose_blocks(Pack<T> (&vectors)[kBlocks]) {
  AXFOLD_UNROLL
  for (int round = 1; round < kBlocks; round *= 2) {
    Pack<T> dealt[kBlocks];
    AXFOLD_UNROLL
    for (int i = 0; i < kBlocks / 2; ++i) {
      dealt[i] = alternate_blocks<0>(vectors[2 * i], vectors[2 * i + 1]);
      dealt[kBlocks / 2 + i] = alternate_blocks<1>(vectors[2 * i], vectors[2 * i + 1]);
    }
    AXFOLD_UNROLL
    for (int i = 0; i < kBlocks; ++i) vectors[i] = dealt[i];
  }
}

// A whole vector of each row, read in one go, since the rows may not fit one set of the cache.
template <class Word>
AXFOLD_INLINE void transpose_square(const Rows<Word>& rows, int64 offset, std::byte* to,
                                    int64 pitch) {
  constexpr int kWords = Transposed<Word>::kWords;
  constexpr int kBlocks = kLanes<Word> / kWords;
  Pack<Word> vectors[kWords][kBlocks];
  AXFOLD_UNROLL
  for (int group = 0; group < kBlocks; ++group) {
    const Transposed<Word, Word, kBlocks> words(rows, offset, group);
    AXFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) vectors[i][group] = words.element(i);
  }
  AXFOLD_UNROLL
  for (int i = 0; i < kWords; ++i) {
    transpose_blocks(vectors[i]);
    AXFOLD_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      store(to + (block * kWords + i) * pitch, vectors[i][block]);
    }
  }
}

template <class Word>
void transpose(const Plane& given, int64 lanes, int64 positions, int64 ahead, std::byte* to,
               int64 pitch) {
  constexpr int64 kSize = sizeof(Word);
  constexpr int kWords = Transposed<Word>::kWords;
  const Plane from = given;
  const int rows_per_line = rows_in_a_cache_line(from.lane_stride);
  for (int64 lane = 0; lane < lanes; lane += kLanes<Word>) {
    const Rows<Word> rows(from.data + lane * from.lane_stride, from.lane_stride);
    const auto prefetch_rows = [&](int64 position) AXFOLD_INLINE_LAMBDA {
      if (ahead == 0 || position * kSize % kCacheLine != 0) return;
      for (int row = 0; row < kLanes<Word>; row += rows_per_line)
        prefetch(rows.at[0], row * from.lane_stride + position * kSize + ahead);
    };
    int64 position = 0;
    for (; position + kLanes<Word> <= positions; position += kLanes<Word>) {
      prefetch_rows(position);
      transpose_square(rows, position * kSize, to + position * pitch + lane * kSize, pitch);
    }
    for (; position < positions; position += kWords) {
      prefetch_rows(position);
      const Transposed<Word> words(rows, position * kSize);
      AXFOLD_UNROLL
      for (int i = 0; i < kWords; ++i) {
        store(to + (position + i) * pitch + lane * kSize, words.element(i));
      }
    }
  }
}

// A barrel shifter: each bit of a lane's start moves its positions up by that much, or not.
template <class Word>
void skew(const Skew& given) {
  const Skew job = given;
  const int64 stride = job.from.position_stride;
  for (int64 at = 0; at < job.lanes * int64{sizeof(Word)}; at += sizeof(Pack<Word>)) {
    const Pack<Word> starts = load<Word>(job.starts + at);
    Pack<Word> rows[2 * kColumnBatch - 1];
    const std::byte* from = job.from.data + at;
    AXFOLD_UNROLL
    for (int i = 0; i < 2 * kColumnBatch - 1; ++i, from = opaque(from + stride)) {
      rows[i] = load<Word>(from);
      if (i >= kColumnBatch - 1 && at % kCacheLine == 0) prefetch(from, job.ahead);
    }
    AXFOLD_UNROLL
    for (int bit = kColumnBatch / 2; bit > 0; bit /= 2) {
      const auto moves = is_zero(starts & Pack<Word>(bit));
      AXFOLD_UNROLL
      for (int i = 0; i < kColumnBatch + bit - 1; ++i)
        rows[i] = select(moves, rows[i + bit], rows[i]);
    }
    AXFOLD_UNROLL
    for (int i = 0; i < kColumnBatch; ++i) store(job.to + i * job.pitch + at, rows[i]);
  }
}

template <class Word>
void realign(const Realignment& given) {
  constexpr int64 kVectorBytes = sizeof(Pack<Word>);
  const Realignment job = given;
  const Pack<Word> bit(job.bit);
  for (int64 lane = 0, at = 0; lane < job.lanes; lane += kLanes<Word>) {
    const auto odd = (load<Word>(job.starts + lane * int64{sizeof(Word)}) & bit) == bit;
    for (const int64 end = at + kLanes<Word> * job.state_bytes; at < end; at += kVectorBytes) {
      const Pack<Word> first = load<Word>(job.first + at);
      store(job.first + at, select(odd, load<Word>(job.carried + at), first));
      store(job.carried + at, select(odd, first, load<Word>(job.second + at)));
    }
  }
}

// Calls move(to, from) for each run, in order within each line.
template <class Move>
AXFOLD_INLINE void for_each_run(const RunsToCopy& job, bool line_by_line, const Move& move) {
  struct Loop {
    int64 count;
    int64 from;
    int64 to;
  };
  const Loop lines{job.lines, job.line_stride, job.pitch};
  const Loop runs{job.count, job.stride, job.bytes};
  const Loop outer = line_by_line ? lines : runs;
  const Loop inner = line_by_line ? runs : lines;
  for (int64 i = 0; i < outer.count; ++i) {
    int64 read = i * outer.from;
    int64 written = i * outer.to;
    const auto next = [&]() AXFOLD_INLINE_LAMBDA {
      move(job.to + written, job.from + read);
      read += inner.from;
      written += inner.to;
    };
    for (uint64 pairs = static_cast<uint64>(inner.count) / 2; pairs > 0; --pairs) next(), next();
    if ((inner.count & 1) != 0) next();
  }
}

// Moves a word of kBytes for each run, whose excess the next run overwrites.
template <std::size_t kBytes>
void move_words(const RunsToCopy& given) {
  constexpr int kStreams = 4;
  RunsToCopy job = given;
  const auto move = [](std::byte* to, const std::byte* from)
                        AXFOLD_INLINE_LAMBDA { __builtin_memcpy(to, from, kBytes); };
  if (job.lines < kStreams || job.line_stride > job.stride) {
    return for_each_run(job, job.count >= lesser<int64>(job.lines, 8), move);
  }
  // Each run goes on from line to line, and all of them at once may not fit one set of the cache.
  for (; job.count >= kStreams; job.count -= kStreams) {
    for (int64 line = 0; line < job.lines; ++line) {
      const std::byte* from = opaque(job.from + line * job.line_stride);
      std::byte* to = job.to + line * job.pitch;
      AXFOLD_UNROLL
      for (int run = 0; run < kStreams; ++run) move(to + run * job.bytes, from + run * job.stride);
    }
    job.from = displaced(job.from, kStreams * job.stride);
    job.to += kStreams * job.bytes;
  }
  for_each_run(job, false, move);
}

// Runs that are words, and adjacent from line to line, make a transposition.
template <class Word>
void copy_words(const RunsToCopy& job) {
  constexpr int64 kSize = sizeof(Word);
  const int64 count = job.count & -kLanes<Word>;
  const int64 lines = job.lines & -Transposed<Word>::kWords;
  if (job.bytes != kSize || job.line_stride != kSize || count == 0 || lines == 0) {
    return move_words<kSize>(job);
  }
  transpose<Word>({job.from, kSize, job.stride}, count, lines, 0, job.to, job.pitch);
  const auto move_rest = [&](int64 first, int64 first_line, int64 end_line) AXFOLD_INLINE_LAMBDA {
    if (first == job.count || first_line == end_line) return;
    move_words<kSize>({job.from + first * job.stride + first_line * kSize, job.limit, kSize,
                       job.count - first, job.stride, end_line - first_line, kSize, 0,
                       job.to + first * kSize + first_line * job.pitch, job.pitch});
  };
  move_rest(count, 0, lines);
  move_rest(0, lines, job.lines);
}

void copy_runs(const RunsToCopy& given) {
  const RunsToCopy job = given;
  const int64 bytes = job.bytes;
  const int64 reach = greater<int64>((job.lines - 1) * job.line_stride, 0) +
                      greater<int64>((job.count - 1) * job.stride, 0);
  const bool in_order = job.lines == 1 || (job.count > 1 && job.line_stride > job.stride);
  if (job.limit - job.from < reach + bytes + kRunSlack && (bytes & (bytes - 1)) != 0) {
    for_each_run(job, in_order, [&](std::byte* to, const std::byte* from) AXFOLD_INLINE_LAMBDA {
      __builtin_memcpy(to, from, static_cast<std::size_t>(bytes));
    });
  } else if (bytes > 16) {
    const hn::CappedTag<uint8, kRunSlack> d;
    constexpr int64 kStep = hn::MaxLanes(d) < 16 ? 16 : hn::MaxLanes(d);
    for_each_run(job, in_order, [&](std::byte* to, const std::byte* from) AXFOLD_INLINE_LAMBDA {
      for (int64 at = 0; at < bytes; at += kStep) {
        if (job.ahead != 0) prefetch(from, at + job.ahead);
        if constexpr (kStep == 16) {
          __builtin_memcpy(to + at, from + at, kStep);
        } else {
          hn::StoreU(load_raw(d, from + at), d, reinterpret_cast<uint8*>(to + at));
        }
      }
    });
  } else if (bytes > 8) {
    move_words<16>(given);
  } else if (bytes > 2) {
    bytes > 4 ? copy_words<int64>(given) : copy_words<int32>(given);
  } else {
    bytes == 2 ? move_words<2>(given) : move_words<1>(given);
  }
}

template <class T>
Copiers copiers_to(DType stored) {
  return visit_dtype(stored, []<class Stored>(std::type_identity<Stored>) -> Copiers {
    if constexpr (kIsComplex<Stored> ||
                  (Integer<T> && !Integer<Stored> && !kSame<Stored, Boolean>)) {
      return {};  // the checks never ask for these
    } else {
      return {convert_rows<T, Stored>, transpose<SignedOf<T>>, skew<SignedOf<T>>,
              realign<SignedOf<T>>};
    }
  });
}

Copiers copiers(DType stored, DType lane) {
  switch (lane) {
    case DType::int32: return copiers_to<int32>(stored);
    case DType::float32: return copiers_to<float>(stored);
    case DType::float64: return copiers_to<double>(stored);
    default: return copiers_to<int64>(stored);  // uint64 has the same bits
  }
}

VectorLeaves leaves(const Fold& fold, Wrapping wrapping, DType stored) {
  VectorLeaves found{};
  [&]<int... kParts>(std::integer_sequence<int, kParts...>) {
    (find_leaves<kParts>(fold, wrapping, stored, found), ...);
  }(std::make_integer_sequence<int, AXFOLD_PARTS>{});
  return found;
}

}  // namespace

extern constinit const Target kTarget{
    AXFOLD_TARGET_NAME,      kLanes<float>, kLanes<double>, copiers, leaves,
    find_multiplying_leaves, copy_runs,     find_condenser};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
