// Where a slab's elements lie in shared memory. Lanes read the same place of different nodes, and
// those whose words are in one bank take turns; gaps of whole vectors move them apart.
#pragma once

#include "axfold/detail/gpu/tiler.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): a block's counts are small
namespace axfold::detail::gpu {

// What one slab holds of a dense array.
struct SlabCut {
  Dense array;
  int64 length;
  int64 units;
  int64 width;  // columns
  int64 positions;
  int64 split;
  int node;

  [[nodiscard]] AXFOLD_INLINE int64 line() const { return array.columns * array.run + array.gap; }
  [[nodiscard]] AXFOLD_INLINE int64 outputs() const { return units * width; }
  [[nodiscard]] AXFOLD_INLINE bool is_window() const { return width < array.columns; }

  // A slab that starts within a run holds a part of one more line.
  [[nodiscard]] AXFOLD_INLINE int64 lines() const {
    return lesser(length / array.run, ceil_div(positions + array.run - 1, array.run));
  }
};

class SlabLayout {
 public:
  // The other gap follows each line of a window, or else each unit.
  AXFOLD_INLINE SlabLayout(const SlabCut& cut, const KernelShape& shape, int strip_gap,
                           int other_gap)
      : cut_(cut), line_pitch_(cut.line()), strip_gap_(strip_gap * shape.vector) {
    const int64 run = cut.array.run;
    if (strip_gap > 0) {
      // A strip is about a node, and no batch may straddle two.
      const int64 step = shape.batch / fit(run & -run, 1, shape.batch);
      strip_lines_ = step * greater<int64>(cut.node / (step * run), 1);
    }
    if (cut.is_window()) {
      // A line keeps its place within a vector, and shares no vector with the next.
      const int64 least = cut.width * run + (other_gap + 1) * shape.vector - 1;
      line_pitch_ = least + ((cut.line() - least) & (shape.vector - 1));
    } else if (cut.units > 1) {
      unit_pitch_ = unit_width() + strip_gap_ + other_gap * shape.vector;
    }
  }

  // The layout that costs least.
  AXFOLD_INLINE static SlabLayout of(const SlabCut& cut, const KernelShape& shape,
                                     int element_bytes) {
    // Eight vectors go once round the banks.
    constexpr int kGaps = 8;
    SlabLayout best(cut, shape, 0, 0);
    int64 least = best.cost(shape, element_bytes);
    const auto consider = [&](int strip_gap, int other_gap) {
      const SlabLayout layout(cut, shape, strip_gap, other_gap);
      if (const int64 cost = layout.cost(shape, element_bytes); cost < least) {
        least = cost;
        best = layout;
      }
    };
    const bool has_others = cut.is_window() || cut.units > 1;
    const bool lanes_cross_nodes = cut.positions > cut.node && cut.outputs() < kBanks;
    for (int gap = 1; gap < kGaps && least > kNegligible + gap; ++gap) {
      if (has_others) consider(0, gap);
      if (lanes_cross_nodes) consider(gap, 0);
      if (lanes_cross_nodes && has_others) consider(gap, 1);
    }
    return best;
  }

  // Elements that it takes, from a first that is aligned.
  [[nodiscard]] AXFOLD_INLINE int64 elements() const {
    if (cut_.units > 1) return cut_.units * unit_pitch_;
    const int64 strips = ceil_div(cut_.lines(), strip_lines_) + (cut_.array.run > 1 ? 1 : 0);
    return cut_.lines() * line_pitch_ + strips * strip_gap_;
  }

  // No index that the copy computes is further into the array.
  [[nodiscard]] AXFOLD_INLINE int64 reach() const {
    return (cut_.lines() + strip_lines_ + 1) * cut_.line();
  }

  [[nodiscard]] AXFOLD_INLINE bool has_outer_stripes() const {
    return strip_gap_ > 0 && (cut_.is_window() || cut_.units > 1);
  }

  AXFOLD_INLINE void describe(SlabTiling& tiling) const {
    const auto stripes = [](int64 pitch, int64 width, int64 stride) {
      return Stripes{Divisor(pitch), Divisor(width), static_cast<int>(stride - pitch)};
    };
    const int64 strip_width = strip_lines_ * line_pitch_;
    const Stripes strips =
        stripes(strip_width + strip_gap_, strip_width, strip_lines_ * cut_.line());
    tiling.inner = strips;
    if (cut_.is_window()) {
      tiling.inner = stripes(line_pitch_, cut_.width * cut_.array.run, cut_.line());
      tiling.outer = strips;
    } else if (cut_.units > 1) {
      tiling.outer = stripes(unit_pitch_, unit_width(), cut_.lines() * cut_.line());
      if (strip_gap_ == 0) tiling.inner = tiling.outer;
    }
    tiling.unit_pitch = static_cast<int>(unit_pitch_);
    tiling.line_pitch = static_cast<int>(line_pitch_);
    tiling.strip_lines = Divisor(strip_lines_);
    tiling.strip_gap = static_cast<int>(strip_gap_);
  }

 private:
  static constexpr int kBanks = 32;
  // A cost that does not show, beside that of reading the array.
  static constexpr int kNegligible = 19;

  [[nodiscard]] AXFOLD_INLINE int64 unit_width() const {
    return cut_.lines() * line_pitch_ + (ceil_div(cut_.lines(), strip_lines_) - 1) * strip_gap_;
  }

  // The most different words that the first warp reads from one bank.
  [[nodiscard]] AXFOLD_INLINE int turns(const KernelShape& shape, int element_bytes) const {
    const auto width =
        static_cast<int>(shape.interleaving == Interleaving::pixels ? 1 : cut_.width);
    const auto run = static_cast<int>(cut_.array.run);
    int words[kBanks] = {};
    int most = 0;
    int lane = 0;
    int64 last_word = -1;
    for (int position = 0; position < cut_.positions && lane < kBanks; position += cut_.node) {
      const int line = position / run;
      const int64 start =
          line * line_pitch_ + line / static_cast<int>(strip_lines_) * strip_gap_ + position % run;
      for (int unit = 0; unit < cut_.units && lane < kBanks; ++unit) {
        for (int column = 0; column < width && lane < kBanks; ++column, ++lane) {
          const int64 word = (start + unit * unit_pitch_ + column * run) * element_bytes / 4;
          if (word != last_word) most = greater(most, ++words[word % kBanks]);
          last_word = word;
        }
      }
    }
    return most;
  }

  // In hundredths: the time that reads keep shared memory busy, as a share of the time that the
  // array takes to arrive, and half the space that gaps add. Reads are taken as unaligned.
  [[nodiscard]] AXFOLD_INLINE int64 cost(const KernelShape& shape, int element_bytes) const {
    const int read_bytes =
        greater(element_bytes, shape.read_together() * element_bytes >= 8 ? 4 : 1);
    const int64 dense = cut_.outputs() * cut_.lines() * cut_.array.run;
    return greater(2 * kNegligible * turns(shape, element_bytes) / read_bytes, kNegligible) +
           50 * (elements() - dense) / dense + (has_outer_stripes() ? 3 : 0);
  }

  SlabCut cut_;
  int64 line_pitch_;
  int64 strip_lines_ = 1;
  int64 strip_gap_;
  int64 unit_pitch_ = 0;
};

}  // namespace axfold::detail::gpu
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
