// The shape and the grid of a map's or a row operation's kernel.
#pragma once

#include <optional>

#include "axfold/detail/gpu/map/geometry.hpp"
#include "axfold/detail/gpu/tuning.hpp"
#include "gpu/driver/runtime.hpp"
#include "plan/map_problem.hpp"

namespace axfold::detail::gpu {

struct MapLaunch {
  MapShape shape;
  MapGeometry geometry;
  int64 blocks = 0;
  int warps = 0;    // of a block
  int cluster = 1;  // blocks
  int shared_bytes = 0;
  int registers = 64;      // that a thread may have
  bool is_packed = false;  // whether it is for packed_rows.hpp
};

// Unless `is_elementwise`, every address is taken to be aligned for vectors.
MapLaunch choose_launch(const MapProblem& problem, bool is_elementwise, const Card& card,
                        const MapTuning& tuning);

// Null if a row is too long.
std::optional<MapLaunch> choose_launch(const RowProblem& problem, bool is_elementwise,
                                       const Card& card, const MapTuning& tuning);
std::optional<MapLaunch> choose_launch(const StepsProblem& problem, bool is_elementwise,
                                       const Card& card, const MapTuning& tuning);

}  // namespace axfold::detail::gpu
