// Windows, from a doubling table. After k rounds it holds the state of 2^k elements from every
// position on. A window is one such state for each bit of its width, joined from the last back.
#include "base/interruption.hpp"
#include "cpu/scan/backend.hpp"
#include "cpu/scan/tile_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// Of a table, where the width allows: two stay in the L1 cache.
constexpr int64 kTableBytes = 16 << 10;
// Columns are read in runs as long as fit a table of this size, of which two stay in the L2 cache.
constexpr int64 kLargeTableBytes = 256 << 10;
constexpr int64 kLongestRun = 256;
// Neighbouring tiles overlap by a window, so a tile is several long, up to this size.
constexpr int64 kLargestTableBytes = 1 << 20;
constexpr int64 kFewWidths = 6;

class WindowBackend final : public StateTileBackend {
 public:
  explicit WindowBackend(const WindowProblem& problem)
      : StateTileBackend(problem.reduction, problem.windows.width, problem.count()),
        width_(problem.windows.width),
        windows_(problem.count()) {
    for (std::size_t i = 0; i < tiling_.statistics.size(); ++i)
      tiling_.statistics[i].min_count = problem.min_count_of(problem.reduction.folds[i]);
    const int64 states = std::max(kTableBytes / tiling_.state_bytes, kStepElements);
    const int64 fewest_lanes = tiling_.has_rows() ? tiling_.interleaved() : kStepElements;
    const auto widths_in = [&](int64 bytes) {
      return bytes / tiling_.state_bytes / fewest_lanes / width_;
    };
    // Along rows, overlap is worth less than staying in a cache.
    const int64 of_rows = widths_in(kTableBytes + kTableBytes / 4) >= kFewWidths
                              ? kFewWidths
                              : std::clamp(widths_in(kLargeTableBytes), kFewWidths, 4 * kFewWidths);
    const int64 widths =
        std::clamp<int64>(widths_in(kLargestTableBytes), 1, tiling_.has_rows() ? of_rows : 4);
    const int64 least = round_up(widths * width_, kStepElements);
    const auto loaded = [&](int64 windows) { return std::min(windows, windows_) + width_ - 1; };
    int64 lanes = std::max(tiling_.interleaved(), states / round_up(loaded(states), kStepElements));
    if (!tiling_.has_rows()) {
      lanes = std::clamp(kLargeTableBytes / tiling_.state_bytes / loaded(least) & -kStepElements,
                         kStepElements, kLongestRun);
      lanes = std::min(lanes, tiling_.neighbours());
    }
    lanes = std::min(lanes, problem.reduction.outputs);
    positions_ = std::min(windows_, std::max(least, states / lanes & -kStepElements));

    const TileExtent extent = tiling_.extent_of(lanes, loaded(positions_));
    pitch_ = round_up(extent.count, tiling_.step);
    table_states_ = extent.lines * pitch_ + kStepElements;
    // Half a page keeps the loads of one table from waiting for the stores to the other.
    const int64 page = kPageBytes / tiling_.fields[0].bytes;
    if (table_states_ > page && tiling_.step > 1)
      table_states_ = round_up(table_states_ - page / 2, page) + page / 2;
    tiling_.lay_out(lanes, loaded(positions_), 2 * table_states_);
    tiles_along_ = ceil_div(windows_, positions_);
    share_out(tiling_.strips.count * tiles_along_);
  }

 private:
  // A table's lines are joined as one. Windows that run from a row into the next are never read.
  void work(StateTile& tile, const Call& /*call*/, std::byte* /*shared*/,
            int64 unit) const override {
    const auto [output, lanes] = tiling_.strips[unit / tiles_along_];
    const int64 first = unit % tiles_along_ * positions_;
    const int64 windows = std::min(positions_, windows_ - first);
    const int64 loaded = windows + width_ - 1;
    const int64 next = tiling_.has_rows() ? 1 : pitch_;
    const auto line_of = [&](int64 positions) {
      const auto [lines, count] = tiling_.extent_of(lanes, positions);
      checkpoint(lines * count);
      return TileExtent{1, (lines - 1) * pitch_ + count};
    };
    const auto at = [&](int64 states, int64 position) {
      return TileLines{states + position * next, 0};
    };

    int64 table = 0;
    TileLines ends{};  // the states of each window's last `covered` elements
    int64 covered = 0;
    tile.lift({output, first, lanes, loaded, 0}, {table, pitch_});
    for (int64 span = 1;; span *= 2) {
      const int64 from = table;
      if ((width_ & span) != 0) {
        const TileLines subtrees = at(from, width_ - covered - span);
        if (covered != 0) tile.join(line_of(windows), {}, subtrees, ends, span, {covered});
        ends = covered == 0 ? subtrees : TileLines{};
        covered += span;
        if (covered == width_) break;
        table = table_states_;
      }
      tile.join(line_of(loaded - 2 * span + 1), at(table, 0), at(from, 0), at(from, span), span,
                {span});
    }
    tile.finish({output, first, lanes, windows, 0}, {0, pitch_}, width_, 0);
  }

  int64 width_;
  int64 windows_;  // of each sequence
  int64 pitch_ = 0;
  int64 table_states_ = 0;
  int64 tiles_along_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_window_backend(const WindowProblem& problem) {
  return std::make_unique<WindowBackend>(problem);
}

}  // namespace axfold::detail::cpu
