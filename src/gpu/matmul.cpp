// Matrix products on a GPU.
#include <bit>

#include "axfold/detail/gpu/matmul/job.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"

namespace axfold::detail::gpu {
namespace {

// Of each line: a cache line.
constexpr int kPanelBytes = 128;
// Up to so many rows, a tile of shared panels would be mostly empty.
constexpr int64 kFewRows = 16;
// Threads across a tile of slices, at least. Fewer would read less than two sectors side by side.
constexpr int kFewestAcross = 4;
// A block folds its sequences alone. Where blocks are few, long ones are better shared out.
constexpr int64 kLongestWithFewBlocks = 4096;
// With one row, the general path reads the larger factor once too, and keeps memory busier. But it
// is slow to start on a small factor's columns, and on short lines.
constexpr int64 kSmallFactor = 1 << 25;
constexpr int64 kShortLine = 128;

int64 tiles_of(const MatmulProblem& problem, const MatmulShape& shape) {
  return problem.batches * ceil_div<int64>(problem.rows, shape.tile_rows()) *
         ceil_div<int64>(problem.columns, shape.tile_columns());
}

FactorShape factor_shape(const Operand& factor, int64 lines, bool may_read_across) {
  const auto element = static_cast<int64>(size_of(factor.dtype));
  const Walk::Axis along = factor.reduced.inner();
  const Walk::Axis across = factor.kept.inner();
  if (along.stride == element || across.stride != element || !may_read_across)
    return {true, along.size % kFactorVector == 0};
  return {false, across.size % kFactorVector == 0 && lines % kFactorVector == 0};
}

// Lower tiles may share the work more evenly among the multiprocessors. But on an H100 a tile takes
// about as long as if its threads had half a row more.
MatmulShape with_best_height(const MatmulProblem& problem, const Card& gpu, MatmulShape shape) {
  const auto time_of = [&](const MatmulShape& tried) {
    return ceil_div<int64>(tiles_of(problem, tried), gpu.multiprocessors) *
           (2 * tried.thread_rows + 1);
  };
  for (MatmulShape lower = shape; --lower.thread_rows >= 2;) {
    if (time_of(lower) < time_of(shape)) shape = lower;
  }
  return shape;
}

MatmulShape choose_shape(const MatmulProblem& problem, const Card& gpu, int sum_bytes) {
  const Problem& factors = problem.factors;
  MatmulShape shape{.left = {},
                    .right = factor_shape(factors.inputs[problem.right], problem.columns, true),
                    .thread_rows = fit(power_of_two_ceil(problem.rows), 1, kFactorVector),
                    .down = 16,
                    .across = 16,
                    .slices = 1,
                    .panel = kPanelBytes / sum_bytes,
                    .depth = 0,
                    .has_tail = false};
  const auto leaves_half_idle = [&] { return 2 * tiles_of(problem, shape) < gpu.multiprocessors; };
  if (problem.rows <= kFewRows || leaves_half_idle()) {
    const int64 panels = power_of_two_ceil(ceil_div<int64>(factors.length, shape.panel));
    shape.down = problem.rows > kFactorVector ? 2 : 1;
    shape.across = 2 * kFewestAcross;
    // Narrower tiles are more, and leave threads for more slices.
    if (leaves_half_idle() && panels * shape.threads() > kMaxBlockThreads)
      shape.across = kFewestAcross;
    shape.slices = fit(panels, 2, kMaxBlockThreads / shape.threads());
    while (shape.threads() < gpu.warp_size) shape.across *= 2;
  } else if (factor_shape(factors.inputs[problem.left], problem.rows, true).is_read_along) {
    shape = with_best_height(problem, gpu, shape);
  }
  shape.left =
      factor_shape(factors.inputs[problem.left], problem.rows, shape.thread_rows == kFactorVector);
  shape.has_tail = factors.length % shape.panel != 0;
  return shape;
}

std::string shape_source(const MatmulShape& shape) {
  return text(std::boolalpha, "MatmulShape{{", shape.left.is_read_along, ", ", shape.left.is_whole,
              "}, {", shape.right.is_read_along, ", ", shape.right.is_whole, "}, ",
              shape.thread_rows, ", ", shape.down, ", ", shape.across, ", ", shape.slices, ", ",
              shape.panel, ", ", shape.depth, ", ", shape.has_tail, '}');
}

class MatmulBackend final : public Backend {
 public:
  MatmulBackend(MatmulProblem problem, const MatmulJob& job, const MatmulShape& shape,
                const Launch& launch, const Call& likely)
      : problem_(std::move(problem)),
        job_(job),
        kernels_(plan_for(shape, launch), body_for(shape), TiledCall(problem_, likely).call) {}

  void run(const Call& given) const override {
    const KernelPlan& plan = kernels_.plan();
    const DeviceScope scope(plan.problem.device);
    check_addresses(plan.problem, given, false);
    const TiledCall tiled(problem_, given);
    Arguments arguments(plan, tiled.call, {});
    arguments.append_job(job_);
    launch(
        kernels_.for_call(tiled.call),
        {static_cast<int>(plan.launch.blocks), plan.launch.threads, plan.launch.shared_bytes, true},
        arguments.bytes(), given.stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  [[nodiscard]] std::string describe() const override {
    const KernelPlan& plan = kernels_.plan();
    return text("kernel: ", kernels_.likely_label(), ", ", problem_.batches, " of ", problem_.rows,
                " x ", problem_.columns, "\nlaunch: ", plan.launch.blocks,
                " blocks\nmemory: ", plan.launch.shared_bytes,
                " bytes shared\nshape: ", plan.own_shape, '\n');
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

  // Each factor is loaded as by the kernel of rows, or by that of columns.
  [[nodiscard]] KernelPlan plan_for(const MatmulShape& shape, const Launch& launch) const {
    KernelPlan plan{problem_.factors, launch, {}, shape_source(shape)};
    for (std::size_t i = 0; i < 2; ++i) {
      const FactorShape factor = i == problem_.left ? shape.left : shape.right;
      Launch own = launch;
      own.shape.kind = factor.is_read_along ? KernelKind::rows : KernelKind::columns;
      own.shape.vector = factor.is_whole ? kFactorVector : 1;
      own.tiling.run = Divisor(own.shape.vector);
      plan.inputs.push_back(access_of(problem_.factors, i, own));
    }
    return plan;
  }

  [[nodiscard]] KernelBody body_for(const MatmulShape& shape) const {
    return {.header = "axfold/detail/gpu/matmul/matmul.hpp",
            .job = "MatmulJob",
            .call = problem_.left == 0
                        ? "matmul<kShape, Index>(arguments.job, arguments.loader.first, "
                          "arguments.loader.second, reducer, arguments.storer)"
                        : "matmul<kShape, Index>(arguments.job, arguments.loader.second, "
                          "arguments.loader.first, reducer, arguments.storer)",
            .label = shape.slices == 1 ? "matmul by panels" : "matmul by slices"};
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
  MatmulShape shape = choose_shape(problem, gpu, sum_bytes);
  const int64 blocks = tiles_of(problem, shape);
  const bool is_slow_to_start =
      problem.batches * problem.columns * factors.length <= kSmallFactor &&
      (!shape.right.is_read_along || factors.length <= kShortLine);
  if (problem.columns < int64{kFewestAcross} * kFactorVector ||
      (problem.rows == 1 && !is_slow_to_start) ||
      (factors.length > kLongestWithFewBlocks && 4 * blocks < gpu.multiprocessors)) {
    return nullptr;
  }
  require_a_grid(factors.device, blocks, factors.outputs, " sequences of ", factors.length);

  const int64 panels =
      power_of_two_ceil(ceil_div<int64>(factors.length, int64{shape.panel} * shape.slices));
  // A thread's stack takes local memory, and each size of it is another kernel.
  shape.depth = round_up(static_cast<int>(std::bit_width(static_cast<uint64>(panels))), 10);
  const Launch launch{
      .shape = {.warp_size = gpu.warp_size, .vector = kFactorVector},
      .tiling = {},
      .blocks = blocks,
      .threads = shape.threads(),
      .shared_bytes = shape.slices == 1
                          ? 4 * shape.tile_columns() * (kPanelBytes + kPanelPaddingBytes)
                          : shape.slices * shape.tile_rows() * shape.tile_columns() * sum_bytes};
  const MatmulJob job{problem.rows,
                      problem.columns,
                      factors.length,
                      panels * shape.panel,
                      Divisor(ceil_div<int64>(problem.columns, shape.tile_columns())),
                      Divisor(ceil_div<int64>(problem.rows, shape.tile_rows()))};
  return std::make_unique<MatmulBackend>(problem, job, shape, launch, likely);
}

}  // namespace axfold::detail::gpu
