// The states of a traced join. Each part of each operand is a field.
#pragma once

#include "cpu/kernels/join_states.hpp"
#include "cpu/scan/state_tile.hpp"

namespace axfold::detail::cpu {

class TracedTile final : public StateTile {
 public:
  TracedTile(const StateTiling& tiling, const Call& call, std::byte* scratch);

  void join(TileExtent extent, TileLines to, TileLines left, TileLines right, int64 left_length,
            const StateLengths& right_lengths) override;

 private:
  void lift_piece(const Patch& piece, TileLines to) override;
  void finish_piece(const Patch& piece, TileLines from, const StateLengths& lengths) override;

  template <class Earlier>
  void replace(TileExtent extent, TileLines to, TileLines from, const Earlier& join_earlier);
  [[nodiscard]] Lines repeated(std::size_t field, TileLines lines, int64 count) const;
  void put(std::size_t field, const Lines& from, TileExtent extent, TileLines to) const;

  const JoinKernels& kernels_;
  const Primitives& primitives_;
  JoinStates states_;
};

}  // namespace axfold::detail::cpu
