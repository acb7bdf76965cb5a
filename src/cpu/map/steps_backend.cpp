// Folds along rows and the map that uses them, for a batch of rows that stays in the cache.
#include <algorithm>
#include <bit>

#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/map/backend.hpp"
#include "cpu/map/batch_fetcher.hpp"
#include "cpu/map/tiled_backend.hpp"
#include "cpu/tiles/store.hpp"

namespace axfold::detail::cpu {
namespace {

// A batch shares the cost of each step that has one value for a row. It and the next stay in the L2
// cache, and it leaves enough batches for the threads.
constexpr int64 kMaxBatchElements = 16384;
constexpr int64 kMaxBatchRows = 64;
constexpr int64 kWantedBatches = 32;
// A shorter row's numbers cost more than its elements, and a longer one would leave the caches.
constexpr int64 kShortestStepsRow = 64;
constexpr int64 kLongestStepsRow = 1 << 18;
// A thread keeps several rows of each sum, and takes a whole band.
constexpr int64 kLongestSummedRow = 1 << 14;

int64 rows_within(int64 elements, const MapProblem& map) {
  return bit_floor(std::clamp<int64>(elements / map.length, 1, kMaxBatchRows));
}

class StepsBackend final : public TiledBackend {
 public:
  explicit StepsBackend(const StepsProblem& problem)
      : TiledBackend(problem.map, rows_within(kMapTileElements, problem.map),
                     std::min(problem.map.length, kMapTileElements)),
        steps_(problem),
        primitives_(primitives_of(tiling_.spec.target)),
        bytes_(static_cast<int64>(size_of(problem.numbers.dtype))),
        band_(int64{1} << problem.band_levels),
        batch_(rows_within(std::clamp(problem_.rows * problem_.length / kWantedBatches,
                                      kMapTileElements, kMaxBatchElements),
                           problem_)),
        unit_(std::max(band_, batch_)),
        patches_(ceil_div(problem_.length, tiling_.spec.positions)),
        number_bytes_(round_up(patches_ - 1 + kStepElements, kStepElements) * bytes_),
        level_bytes_(round_up(problem_.length, kStepElements) * bytes_) {
    int64 cost = 0;
    int64 operations = 0;
    bool has_primitives = false;  // during which nothing would be fetched
    const auto add_program = [&](const Program& program, bool is_of_elements) {
      programs_.push_back(tiling_.kernels_for(program));
      cost += cost_of(program);
      if (!is_of_elements) return;
      for (const TileProgram::Operation& operation : programs_.back().program.operations) {
        has_primitives |= operation.chain == nullptr;
        ++operations;
      }
    };
    for (const StepsProblem::Step& step : problem.steps) {
      add_program(step.values, step.fold.has_value());
      if (!step.fold) continue;
      for (const StepsProblem::Number& number : step.numbers)
        numbers_[number.scalar] = reserve(tiling_.worker_bytes, batch_ * number_bytes_);
    }
    add_program(problem_.values, true);
    if (!has_primitives && problem_.length <= kMaxBatchElements)
      fetched_ = BatchFetcher::plan_for(problem_, operations);
    if (!fetched_.inputs.empty()) tiling_.spec.prefetches = false;
    levels_ = reserve(tiling_.worker_bytes,
                      level_bytes_ * problem.column_sums() * (problem.band_levels + 1));
    share_out(ceil_div(problem_.rows, unit_), cost);
  }

 private:
  struct Batch {
    const Call& call;
    std::byte* scratch;
    BatchFetcher fetcher;
    std::vector<Evaluator> evaluators{};  // one for each program
    int64 first = 0;
    int64 rows = 0;
    std::array<Lines, kMaxScalars>
        numbers{};  // a line for each row, of the scalars that steps give
  };

  void work(const Call& call, std::byte* scratch, int64 first, int64 end) const override {
    Batch batch{call, scratch, {fetched_, problem_, call}};
    batch.evaluators.reserve(programs_.size());
    for (const ValueKernels& kernels : programs_)
      batch.evaluators.emplace_back(tiling_.spec, kernels, call, scratch, &batch.fetcher.upcoming);
    const int64 end_row = std::min(end * unit_, problem_.rows);
    for (batch.first = first * unit_; batch.first < end_row; batch.first += batch_) {
      batch.rows = std::min(batch_, end_row - batch.first);
      checkpoint(batch.rows * problem_.length);
      batch.fetcher.start(batch.first + batch_, batch_);
      run_batch(batch);
    }
  }

  void run_batch(Batch& batch) const {
    auto destination = batch.call.outputs.begin() + 1;
    for (std::size_t i = 0; i < steps_.steps.size(); ++i) {
      const StepsProblem::Step& step = steps_.steps[i];
      step.fold ? fold(batch, step, batch.evaluators[i])
                : compute(batch, step, batch.evaluators[i]);
      for (const auto& [scalar, is_written] : step.numbers) {
        if (!is_written) continue;
        store_tile(primitives_.storer(steps_.numbers.dtype), destination++->data, steps_.numbers,
                   {batch.first, 0, batch.rows, 1, 0}, batch.numbers[scalar]);
      }
    }
    const Evaluator& map = batch.evaluators.back();
    for_each_patch(batch, [&](const Patch& patch) {
      evaluate(batch, map, patch);
      tiling_.store(map, patch, batch.call);
      for (int64 i = 0; i < steps_.column_sums(); ++i) {
        std::byte* const levels = batch.scratch + levels_ + patch.position * bytes_ +
                                  i * (steps_.band_levels + 1) * level_bytes_;
        add_to_bands(map.result(static_cast<std::size_t>(i) + 1), patch, levels,
                     destination[i].data);
      }
    });
  }

  template <class Visit>
  void for_each_patch(const Batch& batch, const Visit& visit) const {
    for (int64 row = 0; row < batch.rows; row += tiling_.spec.lanes) {
      for (int64 position = 0; position < problem_.length; position += tiling_.spec.positions)
        visit(patch_at(batch.first + row, position));
    }
  }

  static void evaluate(Batch& batch, const Evaluator& evaluator, const Patch& patch) {
    batch.fetcher.advance();
    evaluator.vary_by_lane(batch.numbers, patch.output - batch.first);
    evaluator.evaluate(patch);
  }

  static void compute(Batch& batch, const StepsProblem::Step& step, const Evaluator& evaluator) {
    evaluate(batch, evaluator, {batch.first, 0, batch.rows, kStepElements, 0});
    for (std::size_t i = 0; i < step.numbers.size(); ++i) {
      const Lines& values = evaluator.result(i);
      batch.numbers[step.numbers[i].scalar] = {values.data, values.pitch, 0, 0};
    }
  }

  // A long row's patches are subtrees, whose results are folded in turn.
  void fold(Batch& batch, const StepsProblem::Step& step, const Evaluator& evaluator) const {
    const LineFold fold_lines = primitives_.line_fold(step.fold.value(), steps_.numbers.dtype);
    const auto numbers = [&](std::size_t i) {
      return batch.scratch + numbers_[step.numbers[i].scalar];
    };
    for_each_patch(batch, [&](const Patch& patch) {
      evaluate(batch, evaluator, patch);
      const int64 place =
          (patch.output - batch.first) * number_bytes_ + patch.position / kMapTileElements * bytes_;
      for (std::size_t i = 0; i < step.numbers.size(); ++i) {
        fold_lines(evaluator.result(i), patch.lanes, patch.positions, numbers(i) + place,
                   number_bytes_);
      }
    });
    for (std::size_t i = 0; i < step.numbers.size(); ++i) {
      const Lines of_patches{numbers(i), number_bytes_, kStepElements * bytes_, 0};
      if (patches_ > 1) fold_lines(of_patches, batch.rows, patches_, numbers(i), number_bytes_);
      batch.numbers[step.numbers[i].scalar] = {numbers(i), number_bytes_, 0, 0};
    }
  }

  // A band's subtrees wait on `levels` as in a binary counter. Its last row takes up all of them.
  void add_to_bands(Lines values, const Patch& patch, std::byte* levels, std::byte* sums) const {
    const ChainKernel chain = primitives_.chain(steps_.numbers.dtype);
    const auto level = [&](int64 number) {
      return Lines{levels + number * level_bytes_, 0, kStepElements * bytes_, 0};
    };
    std::array<Lines, StepsProblem::kMaxBandLevels + 1> terms;
    std::array<Argument, StepsProblem::kMaxBandLevels + 1> links{};
    for (int64 row = patch.output; row < patch.output + patch.lanes; ++row) {
      const auto earlier = static_cast<uint64>(row & (band_ - 1));
      const bool is_last = (row + 1) % band_ == 0 || row + 1 == problem_.rows;
      const int top = is_last ? steps_.band_levels : std::countr_one(earlier);
      std::size_t count = 1;
      terms[0] = values;
      values.data += values.pitch;
      for (int lower = 0; lower < top; ++lower) {
        if ((earlier >> lower & 1) == 0) continue;
        terms[count] = level(lower);
        links[count] = {count, Link::add};
        ++count;
      }
      chain({levels + top * level_bytes_, 0, 1, ceil_div(patch.positions, kStepElements)},
            terms.data(), links.data(), static_cast<int64>(count));
      if (!is_last) continue;
      store_tile(primitives_.storer(steps_.numbers.dtype), sums, steps_.band_sums,
                 {row / band_, patch.position, 1, patch.positions, 0}, level(top));
    }
  }

  const StepsProblem& steps_;
  const Primitives& primitives_;
  int64 bytes_;  // of a number
  // In rows, and powers of two. A unit of work has whole bands and batches.
  int64 band_;
  int64 batch_;
  int64 unit_;
  int64 patches_;       // in a row
  int64 number_bytes_;  // for a row's number, or first for those of its patches
  int64 level_bytes_;
  std::vector<ValueKernels> programs_;  // of the steps, and then the map
  BatchFetcher::Plan fetched_;
  // Offsets in a worker's scratch.
  std::array<int64, kMaxScalars> numbers_{};
  int64 levels_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const StepsProblem& problem) {
  const MapProblem& map = problem.map;
  // A step without a fold takes a whole batch at once, for which an input's buffer has no room.
  const auto is_served = [](const StepsProblem::Step& step) {
    return step.fold ? step.fold != Stat::mean
                     : std::ranges::count(step.values.code, Op::input, &Instruction::op) == 0;
  };
  const int64 longest = problem.column_sums() == 0 ? kLongestStepsRow : kLongestSummedRow;
  if (map.pattern == Pattern::columns || map.length < kShortestStepsRow || map.length > longest ||
      !std::ranges::all_of(problem.steps, is_served)) {
    return nullptr;
  }
  return std::make_unique<StepsBackend>(problem);
}

}  // namespace axfold::detail::cpu
