// A row operation: a few rows at a time stay in the cache while they are normalised.
#include "cpu/map/backend.hpp"
#include "cpu/map/tiled_backend.hpp"

namespace axfold::detail::cpu {
namespace {

// Rows that are normalised together, and one that is alone, which may fill the L2 cache.
constexpr int64 kRowBatchBytes = 12 << 10;
constexpr int64 kLongestRowBytes = 2 << 20;
// Up to this size, reading rows across memory costs less than making several calls.
constexpr int64 kMaxElementsAcross = 4096;

// Whether the kernel can read and write the arrays by itself, which takes half as long as running
// the two programs.
bool has_plain_arrays(const RowProblem& problem) {
  const MapProblem& map = problem.map;
  const auto is_in_rows = [&](const Operand& array) {
    return array.dtype == map.out.dtype && array.kept.rank() == 1 && array.reduced.rank() == 1 &&
           array.reduced.inner().stride == static_cast<int64>(size_of(array.dtype));
  };
  const auto is_one_row = [&](const Operand& array) {
    return is_in_rows(array) && array.kept.inner().stride == 0;
  };
  return problem.only_scales && map.length >= kStepElements &&
         held_as(map.out.dtype) == problem.accumulator() && is_in_rows(map.out) &&
         is_in_rows(map.inputs[0]) &&
         std::ranges::all_of(std::span(map.inputs).subspan(1), is_one_row);
}

class RowBackend final : public TiledBackend {
 public:
  RowBackend(const RowProblem& problem, int64 rows, int64 pitch)
      : TiledBackend(problem.map, rows, std::min(problem.map.length, kMapTileElements)),
        eps_(problem.eps),
        lane_bytes_(static_cast<int64>(size_of(problem.accumulator()))),
        pitch_(pitch) {
    const Primitives& primitives = primitives_of(tiling_.spec.target);
    const DType accumulator = problem.accumulator();
    if (!has_plain_arrays(problem)) {
      programs_.emplace(Programs{tiling_.kernels_for(problem.elements),
                                 tiling_.kernels_for(problem.map.values),
                                 primitives.cast(accumulator, accumulator)});
    }
    if (programs_ || problem.operation == RowOperation::softmax)
      tile_ = reserve(tiling_.worker_bytes, rows * pitch);
    kernel_ =
        primitives.row_kernel(problem.operation, programs_ ? accumulator : problem_.out.dtype);
    share_out(ceil_div(problem_.rows, rows), 8 * lane_bytes_ + cost_of(problem.elements));
  }

  [[nodiscard]] std::string describe() const override {
    return TiledBackend::describe() + (programs_ ? "rows pass through two programs\n" : "");
  }

 private:
  struct Programs {
    ValueKernels loading;
    ValueKernels storing;
    Primitive copy;
  };

  void work(const Call& call, std::byte* scratch, int64 first, int64 end) const override {
    const int64 rows = tiling_.spec.lanes;
    for (int64 row = first * rows; row < end * rows; row += rows) {
      RowBatch batch{
          .tile = scratch + tile_,
          .tile_pitch = pitch_,
          .rows = std::min(rows, problem_.rows - row),
          .length = problem_.length,
          .eps = eps_,
          .next_input = upcoming(tiling_.spec.leader, call.inputs[problem_.leader], row + rows),
          .next_out =
              upcoming(problem_.out, call.outputs[0].data, programs_ ? problem_.rows : row)};
      checkpoint(batch.rows * batch.length);
      programs_ ? run_programs(*programs_, call, scratch, batch, row)
                : run_on_arrays(call, batch, row);
    }
  }

  void run_on_arrays(const Call& call, RowBatch& batch, int64 row) const {
    const auto given = [&](std::size_t input) {
      return input < problem_.inputs.size() ? call.inputs[input] : nullptr;
    };
    batch.input_pitch = problem_.inputs[0].kept.inner().stride;
    batch.input = call.inputs[0] + row * batch.input_pitch;
    batch.out_pitch = problem_.out.kept.inner().stride;
    batch.out = call.outputs[0].data + row * batch.out_pitch;
    batch.weight = given(1);
    batch.bias = given(2);
    kernel_(batch);
  }

  // The rows pass through the tile.
  void run_programs(const Programs& programs, const Call& call, std::byte* scratch, RowBatch& batch,
                    int64 row) const {
    batch.input = batch.out = batch.tile;
    batch.input_pitch = batch.out_pitch = pitch_;
    const auto for_each_patch = [&](const ValueKernels& kernels, const auto& visit) {
      const Evaluator evaluator(tiling_.spec, kernels, call, scratch);
      for (int64 position = 0; position < batch.length; position += tiling_.spec.positions) {
        visit(evaluator, patch_at(row, position), batch.tile + position * lane_bytes_);
      }
    };
    for_each_patch(
        programs.loading, [&](const Evaluator& evaluator, const Patch& patch, std::byte* place) {
          evaluator.evaluate(patch);
          const Lines& values = evaluator.result(0);
          programs.copy({place, pitch_, batch.rows, ceil_div(patch.positions, kStepElements)},
                        values, values, values);
        });
    kernel_(batch);
    for_each_patch(programs.storing,
                   [&](const Evaluator& evaluator, const Patch& patch, const std::byte* place) {
                     evaluator.evaluate(patch, {place, pitch_, kStepElements * lane_bytes_, 0});
                     tiling_.store(evaluator, patch, call);
                   });
  }

  // Nothing is fetched for a row past the last, nor where it would only move between caches.
  [[nodiscard]] Upcoming upcoming(const Operand& operand, const std::byte* data, int64 row) const {
    const auto bytes = static_cast<int64>(size_of(operand.dtype));
    if (!tiling_.bypasses_caches || row >= problem_.rows || operand.reduced.inner().stride != bytes)
      return {data, 0};
    return {data + operand.kept.offset(row), bytes};
  }

  double eps_;
  int64 lane_bytes_;
  int64 pitch_;
  int64 tile_ = 0;  // an offset in a worker's scratch
  RowKernel kernel_ = nullptr;
  std::optional<Programs> programs_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const RowProblem& problem) {
  const MapProblem& map = problem.map;
  const bool is_wide = problem.accumulator() == DType::float64;
  const int64 lane_bytes = is_wide ? 8 : 4;
  if (map.length > kLongestRowBytes / lane_bytes ||
      (map.pattern == Pattern::columns && map.rows * map.length > kMaxElementsAcross)) {
    return nullptr;
  }
  const Target& target = chosen_target();
  const int64 pitch = round_up(map.length, kStepElements) * lane_bytes;
  const int64 rows = std::clamp<int64>(
      kRowBatchBytes / pitch, 1,
      std::min(map.rows, is_wide ? target.lanes_of_64_bits : target.lanes_of_32_bits));
  return std::make_unique<RowBackend>(problem, rows, pitch);
}

}  // namespace axfold::detail::cpu
