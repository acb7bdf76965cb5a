// How a map's programs run over tiles, and how its results leave them.
#pragma once

#include "cpu/tiles/evaluator.hpp"
#include "plan/map_problem.hpp"

namespace axfold::detail::cpu {

// Of up to `rows` by `positions` elements.
class MapTiling {
 public:
  MapTiling(const MapProblem& problem, int64 rows, int64 positions);

  // Makes room for running the program, in a worker's scratch.
  [[nodiscard]] ValueKernels kernels_for(const Program& program);

  // Writes the evaluator's result for the patch.
  void store(const Evaluator& evaluator, const Patch& patch, const Call& call) const;

  TileSpec spec;
  int64 worker_bytes = 0;
  bool bypasses_caches;

 private:
  const MapProblem& problem_;
  Storer storer_;
};

}  // namespace axfold::detail::cpu
