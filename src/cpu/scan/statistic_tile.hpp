// The states of built-in statistics.
#pragma once

#include "cpu/scan/state_tile.hpp"

namespace axfold::detail::cpu {

class StatisticTile final : public StateTile {
 public:
  StatisticTile(const StateTiling& tiling, const Call& call, std::byte* scratch)
      : StateTile(tiling, call, scratch) {}

  void join(TileExtent extent, TileLines to, TileLines left, TileLines right, int64 left_length,
            const StateLengths& right_lengths) override;

 private:
  using Statistic = StateTiling::Statistic;

  void lift_piece(const Patch& piece, TileLines to) override;
  void finish_piece(const Patch& piece, TileLines from, const StateLengths& lengths) override;

  [[nodiscard]] Block load(const Patch& piece, const FoldKernels& kernels) const;
  [[nodiscard]] Lines results_of(std::size_t fold, TileExtent extent, TileLines from,
                                 const StateLengths& lengths, std::byte* results) const;
  void blank_if_too_few(const Statistic& statistic, TileExtent extent, TileLines from,
                        std::byte* results, int64 pitch) const;

  [[nodiscard]] StateLines states_of(const Statistic& statistic, TileLines lines) const;
  [[nodiscard]] StateExtent planes_of(const Statistic& statistic, TileExtent extent) const;
  [[nodiscard]] std::byte* scalar_at(const Statistic& statistic, TileLines lines, int64 line,
                                     int64 index) const;
};

}  // namespace axfold::detail::cpu
