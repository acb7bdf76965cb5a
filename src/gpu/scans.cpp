// Scans and windows on a GPU.
#include <algorithm>
#include <bit>

#include "axfold/detail/gpu/scan/jobs.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"

namespace axfold::detail::gpu {
namespace {

static_assert(SliceOutputs::kMaxCount == kMaxFolds);

// A thread's states, which stay in registers.
constexpr int kScanRegisterBytes = 128;
constexpr int kWindowRegisterBytes = 32;
// Memory gives whole sectors, so columns are read at least this many bytes side by side.
constexpr int kColumnBytes = 32;
// Where sectors allow, a tile of columns has this many times the bytes of its published totals.
constexpr int kInputPerTotal = 32;
// Larger tables would leave a multiprocessor too few blocks.
constexpr int64 kMaxTableStates = 4096;
// Tables that shared memory cannot hold get this much together, or an eighth of the input, unless
// one alone needs more.
constexpr int64 kAllTableBytes = 32 << 20;

// States are range-safe throughout, since every one of them gives a result.
struct SliceTraits {
  explicit SliceTraits(const Problem& problem)
      : of_fold(traits_of(problem)),
        state_bytes(4 * state_words(std::max(of_fold.state_bytes, of_fold.safe_state_bytes))),
        columns(problem.pattern == Pattern::columns
                    ? power_of_two_ceil(problem.inputs[problem.leader].kept.inner().size)
                    : 1),
        cost(problem.values ? ceil_div<int64>(cost_of(*problem.values), 32) : 1) {}

  // How many of them a thread should have at once. Each is a copy of the expression's code.
  [[nodiscard]] int states_in(int bytes) const {
    return fit(bytes / std::max(state_bytes, of_fold.element_bytes) / cost, 1, 32);
  }

  [[nodiscard]] int least_columns() const {
    return fit(columns, 1, std::max(kColumnBytes / of_fold.input_bytes, 1));
  }

  [[nodiscard]] Interleaving interleaving() const {
    return columns > 1 ? Interleaving::columns : Interleaving::rows;
  }

  ProblemTraits of_fold;
  int state_bytes;
  int64 columns;  // side by side in memory, rounded up; 1 for rows
  int64 cost;
};

struct SliceLaunch {
  Launch launch;
  int64 zero_bytes = 0;
  int64 other_bytes = 0;
};

SliceLaunch choose_launch(const ScanProblem& scan, const Card& gpu, ScanJob& job) {
  const Problem& problem = scan.reduction;
  const SliceTraits traits(problem);
  const int states = traits.states_in(kScanRegisterBytes);
  const int warps = kMaxBlockThreads / gpu.warp_size;
  const int64 length = power_of_two_ceil(problem.length);
  SliceLaunch chosen{
      {.shape = {.kind = KernelKind::rows, .warp_size = gpu.warp_size}, .tiling = {}}};
  KernelShape& shape = chosen.launch.shape;
  shape.interleaving = traits.interleaving();

  if (traits.columns == 1) {
    shape.vector = fit(std::min<int64>(kLoadBytes / traits.of_fold.input_bytes, length), 1, states);
    shape.team = fit(length / shape.vector, 1, gpu.warp_size);
    shape.loads = fit(length / shape.vector / shape.team, 1, states / shape.vector);
  } else {
    // Fewer columns make longer tiles, and so fewer totals to publish and to keep in shared memory.
    const int vector = std::min(states, kLoadBytes);
    const int64 positions =
        int64{kInputPerTotal} * 2 * traits.state_bytes / traits.of_fold.input_bytes;
    const int64 needed =
        power_of_two_ceil(ceil_div<int64>(std::min(positions, length), int64{vector} * warps));
    const int fitting = fit(kSharedBytes / traits.state_bytes / (warps + 32), 1, gpu.warp_size);
    const int columns = fit(std::min(traits.columns, gpu.warp_size / needed),
                            std::min(traits.least_columns(), fitting), fitting);
    shape.team = gpu.warp_size / columns;
    shape.vector = fit(length / shape.team, 1, vector);
  }

  const int teams = gpu.warp_size / shape.team;
  const int warps_along = fit(length / node_of(shape), 1, warps);
  const int64 tiles = ceil_div<int64>(problem.length, int64{node_of(shape)} * warps_along);
  const int64 groups = ceil_div<int64>(problem.outputs, int64{teams} * (warps / warps_along));
  const auto levels = static_cast<int>(std::bit_width(static_cast<uint64>(tiles - 1)));
  const int totals = warps_along == 1 ? 0 : (warps + levels) * teams;
  chosen.launch.shared_bytes = 16 + totals * traits.state_bytes;
  chosen.launch.blocks = tiles * groups;
  // A published word has a mark of its own size.
  if (tiles > 1) chosen.zero_bytes = 16 + chosen.launch.blocks * teams * 2 * traits.state_bytes;
  job = {problem.outputs, problem.length,       Divisor(groups), static_cast<int32>(tiles),
         warps_along,     scan.reverse ? 1 : 0, nullptr,         {}};
  return chosen;
}

SliceLaunch choose_launch(const WindowProblem& windows, const Card& gpu, WindowJob& job) {
  const Problem& problem = windows.reduction;
  const SliceTraits traits(problem);
  const int64 width = windows.windows.width;
  SliceLaunch chosen{
      {.shape = {.kind = KernelKind::rows, .warp_size = gpu.warp_size}, .tiling = {}}};
  KernelShape& shape = chosen.launch.shape;
  shape.interleaving = traits.interleaving();
  shape.loads = traits.states_in(kWindowRegisterBytes);

  // Neighbouring tiles overlap by a window, so a table should have several.
  const int64 fitting =
      std::min<int64>(kSharedBytes / 2 / traits.state_bytes & -16, kMaxTableStates);
  const int64 wanted = std::min(problem.length, 4 * width);
  int64 group =
      fit(std::min(traits.columns, fitting / wanted), traits.least_columns(), gpu.warp_size);
  int64 positions = std::min(problem.length, fitting / group);
  shape.is_persistent = positions < std::min(problem.length, 2 * width);
  const int64 all_bytes =
      std::max(kAllTableBytes, problem.outputs * problem.length / 8 * traits.of_fold.input_bytes);
  if (shape.is_persistent) {
    // Narrower groups leave room for a block on each multiprocessor.
    group = fit(all_bytes / gpu.multiprocessors / (2 * wanted * traits.state_bytes), 1,
                static_cast<int>(group));
    positions = std::min(problem.length, std::max(wanted, kMaxTableStates / group));
  } else if (traits.columns == 1) {
    group = std::min(fitting / positions, problem.outputs);
  }

  const int64 tiles = ceil_div(windows.count(), positions - width + 1);
  const int64 all_tiles = tiles * ceil_div(problem.outputs, group);
  const int64 room = round_up<int64>(positions * group, 16);
  const int64 block_bytes = 2 * room * traits.state_bytes;
  chosen.launch.blocks = all_tiles;
  if (shape.is_persistent) {
    chosen.launch.blocks = std::clamp<int64>(all_bytes / block_bytes, 1,
                                             std::min(all_tiles, int64{4} * gpu.multiprocessors));
    chosen.other_bytes = chosen.launch.blocks * block_bytes;
  } else {
    chosen.launch.shared_bytes = static_cast<int>(block_bytes);
  }
  job = {problem.outputs, problem.length, width, Divisor(group), Divisor(positions),
         Divisor(tiles),  all_tiles,      room,  nullptr,        {}};
  for (std::size_t i = 0; i < problem.folds.size(); ++i)
    job.outputs.of(i, problem.folds.size()).min_count = windows.min_count_of(problem.folds[i]);
  return chosen;
}

void give_memory(const CallScratch& memory, ScanJob& job) {
  job.words = reinterpret_cast<uint64*>(memory.counters);
}
void give_memory(const CallScratch& memory, WindowJob& job) { job.tables = memory.rest; }

template <class Job>
class SliceBackend final : public Backend {
 public:
  template <class AnyProblem>
  SliceBackend(const AnyProblem& problem, const KernelBody& body, const Call& likely)
      : chosen_(choose_launch(problem, card(problem.reduction.device), job_)),
        kernels_(plan_for(problem.reduction), in_range(body, problem.reduction), likely) {}

  void run(const Call& call) const override {
    const KernelPlan& plan = kernels_.plan();
    const DeviceScope scope(plan.problem.device);
    check_addresses(plan.problem, call, workspace_bytes() > 0);
    const Kernel& kernel = kernels_.for_call(call);
    const CallScratch memory({plan.problem.device, call.stream}, call.workspace.data,
                             chosen_.zero_bytes, chosen_.other_bytes);
    Job job = job_;
    give_memory(memory, job);
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      job.outputs.of(i, call.outputs.size()).stride = call.outputs[i].slice_stride;
    Arguments arguments(plan, call, {});
    arguments.append_job(job);
    launch(kernel,
           {static_cast<int>(plan.launch.blocks), kMaxBlockThreads, plan.launch.shared_bytes, true},
           arguments.bytes(), call.stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    const int64 bytes = chosen_.zero_bytes + chosen_.other_bytes;
    return static_cast<std::size_t>(bytes == 0 ? 0 : CallScratch::kAlignment + bytes);
  }

  [[nodiscard]] std::string describe() const override {
    return text("kernel: ", kernels_.likely_label(), "\nlaunch: ", chosen_.launch.blocks,
                " blocks\nmemory: ", chosen_.launch.shared_bytes, " bytes shared, ",
                workspace_bytes(),
                " bytes of workspace\nshape: ", shape_source(chosen_.launch.shape), '\n');
  }

 private:
  [[nodiscard]] KernelPlan plan_for(const Problem& problem) const {
    require_a_grid(problem.device, chosen_.launch.blocks, problem.outputs, " sequences of ",
                   problem.length);
    return kernel_plan_of(problem, chosen_.launch);
  }

  static KernelBody in_range(KernelBody body, const Problem& problem) {
    body.is_range_safe = may_refold(problem);
    return body;
  }

  Job job_{};
  SliceLaunch chosen_;
  KernelVariants kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const ScanProblem& problem, const Call& likely) {
  constexpr KernelBody kScan{
      .header = "axfold/detail/gpu/scan/scan.hpp",
      .job = "ScanJob",
      .call = "scan<kShape, Index>(arguments.job, arguments.loader, reducer, arguments.storer)",
      .label = "scan"};
  return std::make_unique<SliceBackend<ScanJob>>(problem, kScan, likely);
}

std::unique_ptr<Backend> make_backend(const WindowProblem& problem, const Call& likely) {
  constexpr KernelBody kWindows{.header = "axfold/detail/gpu/scan/windows.hpp",
                                .job = "WindowJob",
                                .call =
                                    "reduce_windows<kShape, Index>(arguments.job, "
                                    "arguments.loader, reducer, arguments.storer)",
                                .label = "windows"};
  return std::make_unique<SliceBackend<WindowJob>>(problem, kWindows, likely);
}

}  // namespace axfold::detail::gpu
