// One worker's states, which go by their index, and the steps that make, join and finish them.
#pragma once

#include <optional>

#include "cpu/kernels/range_watch.hpp"
#include "cpu/scan/state_tiling.hpp"
#include "cpu/tiles/evaluator.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {

// Lines of states. With `repeats`, each is its first state throughout.
struct TileLines {
  int64 first;
  int64 pitch;
  bool repeats = false;
};

class StateTile {
 public:
  StateTile(const StateTile&) = delete;
  StateTile& operator=(const StateTile&) = delete;

  void lift(const Patch& patch, TileLines to);

  // `to` may be where either side is, or before it.
  virtual void join(TileExtent extent, TileLines to, TileLines left, TileLines right,
                    int64 left_length, const StateLengths& right_lengths) = 0;

  // The patch's positions are those of the results. The first stands for `length` elements, and
  // each for `growth` more than the last.
  void finish(const Patch& patch, TileLines from, int64 length, int64 growth);

  [[nodiscard]] std::byte* address(std::size_t field, int64 index) const {
    return scratch_ + tiling_.fields[field].offset + index * tiling_.fields[field].bytes;
  }

 protected:
  StateTile(const StateTiling& tiling, const Call& call, std::byte* scratch);
  ~StateTile() = default;

  virtual void lift_piece(const Patch& piece, TileLines to) = 0;
  virtual void finish_piece(const Patch& piece, TileLines from, const StateLengths& lengths) = 0;

  [[nodiscard]] Lines lines_of(std::size_t field, TileLines lines) const {
    const int64 bytes = tiling_.fields[field].bytes;
    return {address(field, lines.first), lines.pitch * bytes, kStepElements * bytes, 0};
  }

  // Calls store_lines(ResultLines, Lines) until a piece's results, of `bytes` each, are written.
  // `data` is the output's, or that of its imaginary parts.
  template <class StoreLines>
  void store(const Patch& piece, const Destination& output, std::byte* data, const Lines& results,
             int64 bytes, const StoreLines& store_lines) const {
    const Walk& walk = output.walk;
    for (int64 lane = 0, lanes = 0; lane < piece.lanes; lane += lanes) {
      lanes = std::min(piece.lanes - lane, run_from(walk, piece.output + lane));
      ResultLines to{data + walk.offset(piece.output + lane) + piece.position * output.slice_stride,
                     lanes,
                     walk.inner().stride,
                     piece.positions,
                     output.slice_stride,
                     tiling_.bypasses_caches};
      Lines from = results;
      from.data += lane * (tiling_.has_rows() ? results.pitch : bytes);
      if (!tiling_.has_rows()) std::swap(to.lines, to.count), std::swap(to.pitch, to.stride);
      interleave(to, from, bytes);
      store_lines(to, from);
    }
  }

  const StateTiling& tiling_;
  const Call& call_;
  std::byte* scratch_;
  RangeWatch watch_;
  std::optional<Evaluator> evaluator_;

 private:
  template <class Visit>
  void for_each_piece(const Patch& patch, TileLines lines, const Visit& visit);

  void interleave(ResultLines& to, Lines& from, int64 bytes) const;
};

}  // namespace axfold::detail::cpu
