// Matrix products on a GPU.
#include <bit>

#include "axfold/detail/gpu/matmul/job.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"

namespace axfold::detail::gpu {
namespace {

static_assert(MatmulJob::kSide * MatmulJob::kSide == kMaxBlockThreads);

// Each level of a thread's tree holds so many bytes of each of its columns, in registers.
constexpr int kThreadColumnBytes = 16;
// With fewer rows, a tile would be mostly empty.
constexpr int64 kLeastRows = 8;
// A block folds its sequences alone. Where blocks are few, long ones are better shared out.
constexpr int64 kLongestWithFewBlocks = 4096;

class MatmulBackend final : public Backend {
 public:
  MatmulBackend(MatmulProblem problem, const MatmulJob& job, const Launch& launch,
                const Call& likely)
      : problem_(std::move(problem)),
        job_(job),
        kernels_(kernel_plan_of(problem_.factors, launch), body(),
                 TiledCall(problem_, likely).call) {}

  void run(const Call& given) const override {
    const KernelPlan& plan = kernels_.plan();
    const DeviceScope scope(plan.problem.device);
    check_addresses(plan.problem, given, false);
    const TiledCall tiled(problem_, given);
    Arguments arguments(plan, tiled.call, {});
    arguments.append_job(job_);
    launch(kernels_.for_call(tiled.call),
           {static_cast<int>(plan.launch.blocks), kMaxBlockThreads, plan.launch.shared_bytes, true},
           arguments.bytes(), given.stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  [[nodiscard]] std::string describe() const override {
    const Launch& chosen = kernels_.plan().launch;
    return text("kernel: matmul, ", problem_.batches, " of ", problem_.rows, " x ",
                problem_.columns, "\nlaunch: ", chosen.blocks,
                " blocks\nmemory: ", chosen.shared_bytes,
                " bytes shared\nshape: ", shape_source(chosen.shape), '\n');
  }

 private:
  // The same call, with its outputs numbered by batch, row and column.
  struct TiledCall {
    TiledCall(const MatmulProblem& problem, const Call& given)
        : destination(given.outputs[0]), call(given) {
      const auto [rows, columns] = problem.rows_and_columns(destination.walk);
      destination.walk = rows;
      for (int axis = 0; axis < columns.rank(); ++axis) destination.walk.append(columns[axis]);
      call.outputs = {&destination, 1};
    }
    TiledCall(const TiledCall&) = delete;
    TiledCall& operator=(const TiledCall&) = delete;

    Destination destination;
    Call call;
  };

  [[nodiscard]] KernelBody body() const {
    return {.header = "axfold/detail/gpu/matmul/matmul.hpp",
            .job = "MatmulJob",
            .call = problem_.left == 0
                        ? "matmul<kShape, Index>(arguments.job, arguments.loader.first, "
                          "arguments.loader.second, reducer, arguments.storer)"
                        : "matmul<kShape, Index>(arguments.job, arguments.loader.second, "
                          "arguments.loader.first, reducer, arguments.storer)",
            .label = "matmul"};
  }

  MatmulProblem problem_;
  MatmulJob job_;
  KernelVariants kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const MatmulProblem& problem, const Call& likely) {
  const Problem& factors = problem.factors;
  const Card& gpu = card(factors.device);
  const auto sum_bytes = static_cast<int>(size_of(factors.folds[0].accumulator));
  const int thread_rows =
      fit(power_of_two_ceil(problem.rows) / MatmulJob::kSide, 1, kThreadColumnBytes / sum_bytes);
  const int tile_rows = MatmulJob::kSide * thread_rows;
  const int tile_columns = MatmulJob::kSide * MatmulJob::kThreadColumns;
  const int64 down = ceil_div<int64>(problem.rows, tile_rows);
  const int64 across = ceil_div<int64>(problem.columns, tile_columns);
  const int64 blocks = problem.batches * down * across;
  if (problem.rows < kLeastRows || problem.columns < MatmulJob::kSide ||
      (factors.length > kLongestWithFewBlocks && 4 * blocks < gpu.multiprocessors)) {
    return nullptr;
  }
  require_a_grid(factors.device, blocks, factors.outputs, " sequences of ", factors.length);

  // A thread's stack takes local memory, and each size of it is another kernel.
  const auto panels = static_cast<uint64>(ceil_div<int64>(factors.length, MatmulJob::kPositions));
  const Launch launch{.shape = {.kind = KernelKind::rows,
                                .warp_size = gpu.warp_size,
                                .team = thread_rows,
                                .depth = round_up(static_cast<int>(std::bit_width(panels)), 10)},
                      .tiling = {},
                      .blocks = blocks,
                      .shared_bytes = (tile_rows + tile_columns + 2 * MatmulJob::kPadding) *
                                      MatmulJob::kPositions * sum_bytes};
  const MatmulJob job{problem.rows, problem.columns, factors.length, Divisor(across),
                      Divisor(down)};
  return std::make_unique<MatmulBackend>(problem, job, launch, likely);
}

}  // namespace axfold::detail::gpu
