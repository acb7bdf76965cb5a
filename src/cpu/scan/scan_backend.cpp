// Scans. From the tree's lowest level up, each position in the right half of a subtree joins the
// total of the left half. A tile is a subtree, and the totals of earlier ones wait on a stack.
#include <algorithm>
#include <atomic>
#include <bit>

#include "base/interruption.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/scan/backend.hpp"
#include "cpu/scan/tile_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// Of a tile's states, which stay in the L1 cache.
constexpr int64 kScanTileBytes = 16 << 10;
// Where threads take turns along a sequence, a tile must repay handing over the stack.
constexpr int64 kSharedTileBytes = 128 << 10;
// They do with fewer strips for each than this.
constexpr int64 kStripsPerThread = 4;
// Of columns, so that a tile has few totals for its size.
constexpr int64 kLeastPositions = 8;
// How far ahead rows are prefetched, where the loops read them. Columns are a tile ahead.
constexpr int64 kAheadAlongRows = 8192;

// A strip's part of the shared memory starts with this. The stack's levels follow, field by field.
struct alignas(kCacheLine) Turn {
  std::atomic<uint32> tile = 0;  // the next to take the stack, modulo 2^32
};

bool has_number_states(const Problem& problem) {
  return !problem.join && problem.folds.size() == 1 && problem.wrapping == Wrapping::plain &&
         !problem.folds[0].is_range_safe;
}

bool is_stored_as_states(const Problem& problem) {
  const Operand& input = problem.inputs[0];
  const DType bits = input.dtype == DType::int64 ? DType::uint64 : input.dtype;
  return !problem.values && !input.is_index && bits == problem.folds[0].accumulator;
}

class ScanBackend final : public StateTileBackend {
 public:
  explicit ScanBackend(const ScanProblem& problem)
      : StateTileBackend(problem.reduction, problem.reduction.length, problem.reduction.length),
        length_(problem.reduction.length),
        reverse_(problem.reverse) {
    const int64 outputs = problem.reduction.outputs;
    const auto states_in = [&](int64 bytes) {
      return std::max(bit_floor(bytes / tiling_.state_bytes), kLeastPositions * kStepElements);
    };
    const int64 longest = bit_ceil(std::max(length_, tiling_.has_rows() ? tiling_.step : 1));
    const int64 states = states_in(kScanTileBytes);
    const int64 lanes = std::min(
        outputs, tiling_.has_rows()
                     ? std::max(tiling_.interleaved(), states / longest)
                     : std::min(states / std::min(longest, kLeastPositions), tiling_.neighbours()));
    stack_pitch_ = round_up(lanes, kStepElements);
    const auto positions_in = [&](int64 bytes) {
      const int64 fitting = states_in(bytes) / (tiling_.has_rows() ? lanes : stack_pitch_);
      return std::min(longest,
                      bit_floor(std::max(fitting, tiling_.has_rows() ? kStepElements : 1)));
    };
    const bool takes_turns = threads_ > 1 && length_ > positions_in(kSharedTileBytes) &&
                             ceil_div(outputs, lanes) < kStripsPerThread * threads_;
    positions_ = positions_in(takes_turns ? kSharedTileBytes : kScanTileBytes);
    tiles_along_ = ceil_div(length_, positions_);
    pitch_ = tiling_.has_rows() ? positions_ : stack_pitch_;

    // Rows are transposed in whole squares of steps, to after the tile.
    const int64 tile = round_up(tiling_.extent_of(lanes, positions_).lines * pitch_,
                                kStepElements * kStepElements);
    transposed_ = tile;
    stack_ = tile + (tiling_.has_rows() ? std::min(tile, kTransposedStates) : 0);
    const int64 levels = levels_for(tiles_along_ - 1);
    tiling_.lay_out(lanes, std::min(positions_, length_), stack_ + levels * stack_pitch_);
    if (takes_turns) {
      strip_bytes_ = int64{sizeof(Turn)} + levels * stack_pitch_ * tiling_.state_bytes;
      shared_bytes_ = tiling_.strips.count * strip_bytes_;
    }
    if (has_number_states(problem.reduction) && positions_ >= kScanBatch) {
      const Fold& fold = problem.reduction.folds[0];
      loops_ =
          primitives_of(tiling_.spec.target)
              .scan_loops(kReducerRules[fold.reducer].stat, fold.accumulator, tiling_.has_rows());
      reads_input_ = loops_.scan != nullptr && !reverse_ && is_stored_as_states(problem.reduction);
    }
    share_out(tiling_.strips.count * (takes_turns ? tiles_along_ : 1));
  }

 private:
  static constexpr int64 kTransposedStates = 4096;

  void start(std::byte* shared) const override {
    for (int64 at = 0; at < shared_bytes_; at += strip_bytes_) new (shared + at) Turn;
  }

  void work(StateTile& tile, const Call& call, std::byte* shared, int64 unit) const override {
    const int64 strips = tiling_.strips.count;
    if (shared_bytes_ > 0) {
      return scan(tile, call, tiling_.strips[unit % strips], unit / strips,
                  shared + unit % strips * strip_bytes_);
    }
    for (int64 number = 0; number < tiles_along_; ++number)
      scan(tile, call, tiling_.strips[unit], number, nullptr);
  }

  void scan(StateTile& tile, const Call& call, Strip strip, int64 number, std::byte* shared) const {
    const int64 done = number * positions_;
    const int64 positions = std::min(positions_, length_ - done);
    const Patch patch{strip.first, reverse_ ? length_ - done - positions : done, strip.count,
                      positions, 0};
    const TileExtent extent = tiling_.extent_of(strip.count, positions);
    if (const auto input = source_in_input(call, patch, extent)) {
      loops_.scan(numbers_of(tile, extent), *input);
    } else {
      tile.lift(patch, {0, pitch_});
      if (reverse_) flip(tile, extent);
      scan_within(tile, extent);
    }
    shared == nullptr ? push_total(tile, strip.count, number)
                      : take_turn(tile, strip.count, number, shared);
    checkpoint(strip.count * positions);  // no earlier, since others may wait for that turn
    prepend_earlier(tile, extent, number);
    if (reverse_) flip(tile, extent);
    tile.finish(patch, {0, pitch_}, reverse_ ? done + positions : done + 1, reverse_ ? -1 : 1);
  }

  // The patch, if the loops can read it where it lies, in whole batches. They then compute while
  // memory is busy.
  [[nodiscard]] std::optional<ScanSource> source_in_input(const Call& call, const Patch& patch,
                                                          TileExtent extent) const {
    const Operand& input = tiling_.problem.inputs[0];
    if (!reads_input_ || patch.positions != positions_ ||
        run_from(input.kept, patch.output) < patch.lanes)
      return std::nullopt;
    const int64 bytes = tiling_.state_bytes;
    const std::byte* const first =
        call.inputs[0] + input.kept.offset(patch.output) + input.reduced.offset(patch.position);
    const int64 across = input.kept.inner().stride;
    const int64 along = input.reduced.inner().stride;
    if (!tiling_.has_rows()) {
      if (across != bytes || extent.count % kStepElements != 0) return std::nullopt;
      return ScanSource{first, along, along * positions_};
    }
    if (along != bytes || (extent.lines > 1 && across != pitch_ * bytes) ||
        extent.lines * extent.count % (kScanBatch * kStepElements) != 0)
      return std::nullopt;
    return ScanSource{first, across, kAheadAlongRows};
  }

  [[nodiscard]] ScanTile numbers_of(const StateTile& tile, TileExtent extent) const {
    return {tile.address(0, 0), extent.lines, extent.count, pitch_ * tiling_.state_bytes};
  }

  void scan_within(StateTile& tile, TileExtent extent) const {
    const ScanTile numbers = numbers_of(tile, extent);
    if (loops_.scan != nullptr) return loops_.scan(numbers, {numbers.data, numbers.pitch, 0});
    tiling_.has_rows() ? scan_rows(tile, extent) : scan_columns(tile, extent, {0, pitch_});
  }

  void prepend_earlier(StateTile& tile, TileExtent extent, int64 number) const {
    const std::byte* totals[64];
    int count = 0;
    for (int64 rest = number; rest != 0; rest &= rest - 1) {
      if (loops_.prepend != nullptr) {
        totals[count++] = tile.address(0, level_for(rest));
        continue;
      }
      const int64 size = (rest & -rest) * positions_;
      const TileLines earlier{level_for(rest), tiling_.has_rows() ? 1 : 0, tiling_.has_rows()};
      tile.join(extent, {0, pitch_}, earlier, {0, pitch_}, size,
                tiling_.lengths_from(number * positions_ % size + 1, 1));
    }
    if (count > 0) loops_.prepend(numbers_of(tile, extent), totals, count);
  }

  static void scan_columns(StateTile& tile, TileExtent extent, TileLines lines) {
    for (int64 half = 1; half < extent.lines; half *= 2) {
      for (int64 first = half; first < extent.lines; first += 2 * half) {
        const TileLines right{lines.first + first * lines.pitch, lines.pitch};
        tile.join({std::min(half, extent.lines - first), extent.count}, right,
                  {right.first - lines.pitch, 0}, right, half, {1, 1, 0});
      }
    }
  }

  // The pitch is a power of two, so all rows are one line whose upper levels are left out. The
  // levels within a step are those of columns, once the steps are transposed.
  void scan_rows(StateTile& tile, TileExtent extent) const {
    const int64 states = (extent.lines - 1) * pitch_ + extent.count;
    for (int64 first = 0; tiling_.step > 1 && first < states; first += kTransposedStates) {
      const int64 steps = round_up(
          ceil_div(std::min(kTransposedStates, states - first), kStepElements), kStepElements);
      transpose(tile, {first, kStepElements}, {steps, kStepElements}, transposed_);
      scan_columns(tile, {std::min(extent.count, kStepElements), steps}, {transposed_, steps});
      transpose(tile, {transposed_, steps}, {kStepElements, steps}, first);
    }
    for (int64 half = tiling_.step; half < extent.count; half *= 2) {
      const TileLines right{half, 2 * half};
      tile.join({ceil_div(states - half, 2 * half), half}, right, {half - 1, 2 * half, true}, right,
                half, {1, 0, 1});
    }
  }

  void transpose(const StateTile& tile, TileLines from, TileExtent extent, int64 to) const {
    for (std::size_t field = 0; field < tiling_.fields.size(); ++field) {
      const int64 bytes = tiling_.fields[field].bytes;
      tiling_.copiers_of(bytes).transpose(
          {tile.address(field, from.first), bytes, from.pitch * bytes}, extent.lines, extent.count,
          0, tile.address(field, to), extent.lines * bytes);
    }
  }

  // Reverses the order of the positions.
  void flip(const StateTile& tile, TileExtent extent) const {
    for (std::size_t field = 0; field < tiling_.fields.size(); ++field) {
      const auto at = [&](int64 index) { return tile.address(field, index); };
      const auto swap = [&](int64 first, int64 second, int64 count) {
        std::swap_ranges(at(first), at(first + count), at(second));
      };
      const auto reverse_as = [&]<class Word>(int64 first) {
        auto* const words = reinterpret_cast<Word*>(at(first));
        std::reverse(words, words + extent.count);
      };
      for (int64 line = 0; line < extent.lines; ++line) {
        const int64 first = line * pitch_;
        if (!tiling_.has_rows()) {
          if (line < extent.lines / 2)
            swap(first, (extent.lines - 1 - line) * pitch_, extent.count);
        } else if (tiling_.fields[field].bytes == 4) {
          reverse_as.operator()<uint32>(first);
        } else if (tiling_.fields[field].bytes == 8) {
          reverse_as.operator()<uint64>(first);
        } else {
          for (int64 i = 0; i < extent.count / 2; ++i)
            swap(first + i, first + extent.count - 1 - i, 1);
        }
      }
    }
  }

  // Where the stack has the totals of as many tiles as the number's lowest bit.
  [[nodiscard]] int64 level_for(int64 number) const {
    return stack_ + std::countr_zero(static_cast<uint64>(number)) * stack_pitch_;
  }

  // It fills a level that this tile does not read.
  void push_total(StateTile& tile, int64 lanes, int64 number) const {
    if (number + 1 == tiles_along_) return;
    const TileLines total{level_for(number + 1), 0};
    for (std::size_t field = 0; field < tiling_.fields.size(); ++field) {
      const int64 together = tiling_.has_rows() ? 1 : lanes;
      for (int64 lane = 0; lane < lanes; lane += together) {
        const int64 last = tiling_.has_rows() ? (lane + 1) * pitch_ - 1 : (positions_ - 1) * pitch_;
        std::copy(tile.address(field, last), tile.address(field, last + together),
                  tile.address(field, total.first + lane));
      }
    }
    for (int64 tiles = 1; (number & tiles) != 0; tiles *= 2) {
      tile.join({1, lanes}, total, {level_for(tiles), 0}, total, tiles * positions_,
                {tiles * positions_});
    }
  }

  // Tasks start in TaskOrder::ascending, so the tile that is waited for is being scanned.
  void take_turn(StateTile& tile, int64 lanes, int64 number, std::byte* shared) const {
    const auto copy_level = [&](int64 level, bool is_fetched) {
      std::byte* kept = shared + sizeof(Turn) + (level - stack_) * tiling_.state_bytes;
      for (std::size_t field = 0; field < tiling_.fields.size(); ++field) {
        std::byte* const own = tile.address(field, level);
        const int64 bytes = lanes * tiling_.fields[field].bytes;
        std::copy_n(is_fetched ? kept : own, bytes, is_fetched ? own : kept);
        kept += bytes;
      }
    };
    std::atomic<uint32>& turn = std::launder(reinterpret_cast<Turn*>(shared))->tile;
    spin_until([&] { return turn == static_cast<uint32>(number); });
    for (uint32 seen = turn; seen != static_cast<uint32>(number); seen = turn) turn.wait(seen);
    for (int64 rest = number; rest != 0; rest &= rest - 1) copy_level(level_for(rest), true);
    if (number + 1 == tiles_along_) return;
    push_total(tile, lanes, number);
    copy_level(level_for(number + 1), false);
    ++turn;
    turn.notify_all();
  }

  int64 length_;
  bool reverse_;
  ScanLoops loops_{};         // null where the statistic has none
  bool reads_input_ = false;  // whether the loops may read the input in place
  int64 tiles_along_ = 0;
  int64 pitch_ = 0;
  // Indices of states.
  int64 transposed_ = 0;
  int64 stack_ = 0;
  int64 stack_pitch_ = 0;
  int64 strip_bytes_ = 0;  // of the shared memory
};

}  // namespace

std::unique_ptr<Backend> make_scan_backend(const ScanProblem& problem) {
  return std::make_unique<ScanBackend>(problem);
}

}  // namespace axfold::detail::cpu
