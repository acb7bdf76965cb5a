// A map, one tile after another.
#include "cpu/map/backend.hpp"
#include "cpu/map/tiled_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// A tile of an input that lies across the rows reads whole cache lines of it.
constexpr int64 kRowsOfTransposedTile = 32;

// Whether the program's last chain can store the results itself. Reads and writes of memory then
// overlap, which is a third faster.
bool ends_in_its_results(const TileProgram& program, DType out) {
  return !program.operations.empty() && program.operations.back().chain != nullptr &&
         program.results == std::vector{program.operations.back().slot} &&
         category_of(out) == Category::floating && !is_float8(out);
}

class MapBackend final : public TiledBackend {
 public:
  MapBackend(const MapProblem& problem, int64 rows, int64 positions)
      : TiledBackend(problem, rows, positions),
        kernels_(tiling_.kernels_for(problem.values)),
        element_bytes_(static_cast<int64>(size_of(problem.out.dtype))),
        streams_(tiling_.bypasses_caches && positions == kMapTileElements &&
                 problem.out.reduced.rank() == 1 &&
                 problem.out.reduced.inner().stride == element_bytes_ &&
                 ends_in_its_results(kernels_.program, problem.out.dtype)),
        tiles_along_(ceil_div(problem.length + (streams_ ? kCacheLine : 0), positions)) {
    share_out(ceil_div(problem.rows, rows) * tiles_along_, cost_of(problem.values));
  }

 private:
  void work(const Call& call, std::byte* scratch, int64 first, int64 end) const override {
    const Evaluator evaluator(tiling_.spec, kernels_, call, scratch);
    for (int64 tile = first; tile < end; ++tile) {
      Patch patch = patch_at(tile / tiles_along_ * tiling_.spec.lanes,
                             tile % tiles_along_ * tiling_.spec.positions);
      checkpoint(patch.lanes * tiling_.spec.positions);
      if (streams_ && stream(evaluator, call, patch)) continue;
      evaluator.evaluate(patch);
      tiling_.store(evaluator, patch, call);
    }
  }

  // Moves the tile back to where a cache line of results starts. False if it is still to be done,
  // as at the ends of a row.
  bool stream(const Evaluator& evaluator, const Call& call, Patch& patch) const {
    std::byte* const row = call.outputs[0].data + problem_.out.kept.offset(patch.output);
    const int64 skew = bit_cast<int64>(row) & (kCacheLine - 1);
    const int64 start = patch.position - skew / element_bytes_;
    patch.position = std::max<int64>(start, 0);
    patch.positions = std::min(start + kMapTileElements, problem_.length) - patch.position;
    if (patch.positions < kMapTileElements || skew % element_bytes_ != 0)
      return patch.positions <= 0;
    const OutputLines results{row + start * element_bytes_, 0, 1, kMapTileElements / kStepElements,
                              storage_of(problem_.out.dtype)};
    evaluator.evaluate(patch, {}, &results);
    return true;
  }

  ValueKernels kernels_;
  int64 element_bytes_;
  bool streams_;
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
