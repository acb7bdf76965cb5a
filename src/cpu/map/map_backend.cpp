// A map, one tile after another.
#include "cpu/map/backend.hpp"
#include "cpu/map/tiled_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// A tile of an input that lies across the rows reads whole cache lines of it.
constexpr int64 kRowsOfTransposedTile = 32;

class MapBackend final : public TiledBackend {
 public:
  MapBackend(const MapProblem& problem, int64 rows, int64 positions)
      : TiledBackend(problem, rows, positions),
        kernels_(tiling_.kernels_for(problem.values)),
        tiles_along_(ceil_div(problem.length, positions)) {
    share_out(ceil_div(problem.rows, rows) * tiles_along_, cost_of(problem.values));
  }

 private:
  void work(const Call& call, std::byte* scratch, int64 first, int64 end) const override {
    const Evaluator evaluator(tiling_.spec, kernels_, call, scratch);
    for (int64 tile = first; tile < end; ++tile) {
      const Patch patch = patch_at(tile / tiles_along_ * tiling_.spec.lanes,
                                   tile % tiles_along_ * tiling_.spec.positions);
      checkpoint(patch.lanes * patch.positions);
      evaluator.evaluate(patch);
      tiling_.store(evaluator, patch, call);
    }
  }

  ValueKernels kernels_;
  int64 tiles_along_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const MapProblem& problem) {
  const int64 across =
      problem.pattern == Pattern::columns ? std::min(problem.rows, kRowsOfTransposedTile) : 1;
  const int64 positions = std::min(problem.length, kMapTileElements / across & -kStepElements);
  return std::make_unique<MapBackend>(problem, std::min(problem.rows, kMapTileElements / positions),
                                      positions);
}

}  // namespace axfold::detail::cpu
