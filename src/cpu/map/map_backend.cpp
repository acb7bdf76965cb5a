// A map, one tile after another.
#include "cpu/map/backend.hpp"
#include "cpu/map/tiled_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// A tile of an input that lies across the rows reads whole cache lines of it.
constexpr int64 kRowsOfTransposedTile = 32;

// Memory is idle while a patch is set up, so fewer and longer ones are faster.
constexpr int64 kTilesStreamedTogether = 32;

// Whether the program's last chain can store the results itself. Reads and writes of memory then
// overlap, which is up to a third faster.
bool ends_in_its_results(const TileProgram& program, DType out) {
  return !program.operations.empty() && program.operations.back().chain != nullptr &&
         program.results == std::vector{program.operations.back().slot} &&
         category_of(out) == Category::floating && !is_float8(out);
}

// A streamed patch then fills no buffer, so it may be longer than a tile.
bool needs_no_buffers(const MapProblem& problem, const ValueKernels& kernels) {
  for (std::size_t i = 0; i < kernels.inputs.size(); ++i) {
    const Operand& input = problem.inputs[kernels.program.inputs[i].instruction.arguments[0]];
    if (!has_unbuffered_rows(input, kernels.inputs[i].conversion)) return false;
  }
  return kernels.program.operations.size() == 1;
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
        together_(streams_ && needs_no_buffers(problem, kernels_) ? kTilesStreamedTogether : 1),
        tiles_along_(
            ceil_div(problem.length + (streams_ ? kCacheLine / element_bytes_ : 0), positions)) {
    share_out(ceil_div(problem.rows, rows) * tiles_along_, cost_of(problem.values));
  }

 private:
  void work(const Call& call, std::byte* scratch, int64 first, int64 end) const override {
    const Evaluator evaluator(tiling_.spec, kernels_, call, scratch);
    for (int64 tile = first; tile < end;) {
      const int64 row = tile / tiles_along_ * tiling_.spec.lanes;
      const int64 position = tile % tiles_along_ * tiling_.spec.positions;
      // A row's first and last tiles may be partial, and then go alone through the buffers.
      const int64 whole = position == 0 ? 0 : (problem_.length - position) / kMapTileElements;
      const int64 tiles = std::clamp<int64>(whole, 1, std::min(together_, end - tile));
      checkpoint(tiles * tiling_.spec.lanes * tiling_.spec.positions);
      streams_ ? stream(evaluator, call, row, position, tiles * kMapTileElements)
               : compute(evaluator, call, patch_at(row, position));
      tile += tiles;
    }
  }

  void compute(const Evaluator& evaluator, const Call& call, const Patch& patch) const {
    evaluator.evaluate(patch);
    tiling_.store(evaluator, patch, call);
  }

  // The patch moves back to where a cache line of results starts.
  void stream(const Evaluator& evaluator, const Call& call, int64 row, int64 position,
              int64 count) const {
    std::byte* const out = call.outputs[0].data + problem_.out.kept.offset(row);
    const int64 skew = bit_cast<int64>(out) & (kCacheLine - 1);
    const int64 start = position - skew / element_bytes_;
    const int64 end = std::min(start + count, problem_.length);
    if (start >= 0 && end == start + count && skew % element_bytes_ == 0) {
      const OutputLines results{out + start * element_bytes_, 0, 1, count / kStepElements,
                                storage_of(problem_.out.dtype)};
      return evaluator.evaluate({row, start, 1, count, 0}, {}, &results);
    }
    for (int64 first = std::max<int64>(start, 0); first < end; first += kMapTileElements)
      compute(evaluator, call, {row, first, 1, std::min(end - first, kMapTileElements), 0});
  }

  ValueKernels kernels_;
  int64 element_bytes_;
  bool streams_;
  int64 together_;  // the most tiles in a patch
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
