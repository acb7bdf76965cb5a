// Windows on a GPU.
#include <optional>

#include "gpu/scan/slice_kernel.hpp"

namespace axfold::detail::gpu {
namespace {

// A thread's states. The usual kernel has three times as many in its registers.
constexpr int kWindowRegisterBytes = 96;
constexpr int kTableRegisterBytes = 32;
constexpr int kMostWindowThreads = 512;
constexpr int kResidentThreads = 1024;
// Longer columns are not read more than a warp side by side, which would only shorten the tiles.
constexpr int64 kShortColumn = 64;
// Larger tables would leave a multiprocessor too few blocks.
constexpr int64 kMaxTableStates = 4096;
// Tables that shared memory cannot hold get this much together, or an eighth of the input, unless
// one alone needs more.
constexpr int64 kAllTableBytes = 32 << 20;

SliceLaunch<WindowJob> launch_of_tiles(const WindowProblem& windows, int64 group, int64 positions) {
  const Problem& problem = windows.reduction;
  const int64 width = windows.windows.width;
  const int64 groups = ceil_div(problem.outputs, group);
  const int64 tiles = groups * ceil_div(windows.count(), positions - width + 1);
  SliceLaunch<WindowJob> chosen{
      {.shape = {.kind = KernelKind::rows, .warp_size = card(problem.device).warp_size},
       .tiling = {},
       .blocks = tiles,
       .threads = kMaxBlockThreads},
      {problem.outputs,
       problem.length,
       width,
       Divisor(group),
       Divisor(positions),
       Divisor(groups),
       tiles,
       nullptr,
       round_up<int64>(positions * group, 16),
       nullptr,
       {}}};
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    chosen.job.outputs.of(i, problem.folds.size()).min_count =
        windows.min_count_of(problem.folds[i]);
  }
  return chosen;
}

// Null unless a block's registers hold two windows.
std::optional<SliceLaunch<WindowJob>> usual_launch(const WindowProblem& windows) {
  const Problem& problem = windows.reduction;
  const SliceTraits traits(problem, false);
  const int64 width = windows.windows.width;
  WindowShape shape{kMaxBlockThreads, traits.states_in(kWindowRegisterBytes), 1, 0};
  const auto states = [&] { return int64{shape.threads} * shape.each; };
  // Neighbouring tiles overlap by a window, so a tile should have several.
  const int64 wanted = std::min(problem.length, 8 * width);
  const int64 least = std::min(problem.length, 2 * width);
  while (states() < wanted * traits.least_columns() && shape.threads < kMostWindowThreads &&
         2 * states() * traits.state_bytes <= kSharedBytes)
    shape.threads *= 2;
  if (states() < least || states() * traits.state_bytes > kSharedBytes) return std::nullopt;

  int64 group = 0;
  int64 positions = 0;
  if (traits.columns == 1 && problem.length <= shape.threads) {
    positions = shape.row = static_cast<int>(power_of_two_ceil(problem.length));
    group = states() / positions;
  } else {
    group = fit(std::min(traits.columns, states() / wanted), traits.least_columns(),
                problem.length < kShortColumn ? shape.threads : card(problem.device).warp_size);
    group = shape.side_by_side = fit(states() / least, 1, group);
    // Tiles of equal size waste the least.
    const int64 tiles = ceil_div(windows.count(), states() / group - width + 1);
    const int64 needed = (ceil_div(windows.count(), tiles) + width - 1) * group;
    shape.each = static_cast<int>(
        std::min<int64>(round_up<int64>(ceil_div<int64>(needed, shape.threads), 2), shape.each));
    positions = states() / group;
  }
  SliceLaunch<WindowJob> chosen = launch_of_tiles(windows, group, positions);
  chosen.launch.threads = shape.threads;
  chosen.launch.shared_bytes = static_cast<int>(states()) * traits.state_bytes;
  chosen.launch.resident_blocks =
      traits.of_fold.has_small_states() ? kResidentThreads / shape.threads : 1;
  chosen.own_shape = text("WindowShape{", shape.threads, ", ", shape.each, ", ", shape.side_by_side,
                          ", ", shape.row, '}');
  return chosen;
}

// With the bytes of its tables, if they are in the workspace.
std::pair<SliceLaunch<WindowJob>, int64> table_launch(const WindowProblem& windows) {
  const Problem& problem = windows.reduction;
  const Card& gpu = card(problem.device);
  const SliceTraits traits(problem, true);
  const int64 width = windows.windows.width;
  const int64 fitting =
      std::min<int64>(kSharedBytes / 2 / traits.state_bytes & -16, kMaxTableStates);
  const int64 wanted = std::min(problem.length, 4 * width);
  int64 group =
      fit(std::min(traits.columns, fitting / wanted), traits.least_columns(), gpu.warp_size);
  int64 positions = std::min(problem.length, fitting / group);
  const bool is_in_workspace = positions < std::min(problem.length, 2 * width);
  const int64 all_bytes =
      std::max(kAllTableBytes, problem.outputs * problem.length / 8 * traits.of_fold.input_bytes);
  if (is_in_workspace) {
    // Narrower groups leave room for a block on each multiprocessor.
    group = fit(all_bytes / gpu.multiprocessors / (2 * wanted * traits.state_bytes), 1,
                static_cast<int>(group));
    positions = std::min(problem.length, std::max(wanted, kMaxTableStates / group));
  } else if (traits.columns == 1) {
    group = std::min(fitting / positions, problem.outputs);
  }

  SliceLaunch<WindowJob> chosen = launch_of_tiles(windows, group, positions);
  Launch& launch = chosen.launch;
  launch.shape.interleaving = traits.interleaving();
  launch.shape.loads = traits.states_in(kTableRegisterBytes);
  launch.shape.is_persistent = is_in_workspace;
  launch.blocks = std::min(launch.blocks, int64{4} * gpu.multiprocessors);
  const int64 block_bytes = 2 * chosen.job.room * traits.state_bytes;
  if (!is_in_workspace) {
    launch.shared_bytes = static_cast<int>(block_bytes);
    return {chosen, 0};
  }
  launch.blocks = std::clamp<int64>(all_bytes / block_bytes, 1, launch.blocks);
  return {chosen, launch.blocks * block_bytes};
}

class WindowBackend final : public Backend {
 public:
  WindowBackend(const WindowProblem& windows, const Call& likely) : problem_(windows.reduction) {
    if (const auto chosen = usual_launch(windows)) {
      usual_.emplace(problem_, *chosen,
                     KernelBody{.header = "axfold/detail/gpu/scan/windows.hpp",
                                .job = "WindowJob",
                                .call = "reduce_windows<kShape, Index>(arguments.job, "
                                        "arguments.loader, reducer, arguments.storer)",
                                .label = "windows"},
                     likely);
      if (!may_refold(problem_)) return;
      zero_bytes_ = CallScratch::kAlignment;
    }
    const auto [chosen, table_bytes] = table_launch(windows);
    table_bytes_ = table_bytes;
    of_table_.emplace(problem_, chosen,
                      KernelBody{.header = "axfold/detail/gpu/scan/table_windows.hpp",
                                 .job = "WindowJob",
                                 .call = "reduce_windows_in_table<kShape, Index>(arguments.job, "
                                         "arguments.loader, reducer, arguments.storer)",
                                 .label = usual_ ? "windows out of range" : "wide windows",
                                 .is_range_safe = may_refold(problem_)},
                      likely);
  }

  void run(const Call& call) const override {
    const DeviceScope scope(problem_.device);
    check_addresses(problem_, call, workspace_bytes() > 0);
    const Kernel* const usual = usual_ ? &usual_->for_call(call) : nullptr;
    const Kernel* const of_table = of_table_ ? &of_table_->for_call(call) : nullptr;
    const CallScratch memory({problem_.device, call.stream}, call.workspace.data, zero_bytes_,
                             table_bytes_);
    const auto start = [&](const SliceKernel<WindowJob>& each, const Kernel& kernel) {
      WindowJob job = each.job();
      if (zero_bytes_ > 0) job.is_out_of_range = reinterpret_cast<uint64*>(memory.counters);
      job.tables = memory.rest;
      each.start(kernel, job, call);
    };
    if (usual_) start(*usual_, *usual);
    if (of_table_) start(*of_table_, *of_table);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return workspace_for(zero_bytes_ + table_bytes_);
  }

  [[nodiscard]] std::string describe() const override {
    return text(usual_ ? usual_->describe() : "", of_table_ ? of_table_->describe() : "",
                "memory: ", workspace_bytes(), " bytes of workspace\n");
  }

 private:
  const Problem& problem_;
  std::optional<SliceKernel<WindowJob>> usual_;
  std::optional<SliceKernel<WindowJob>> of_table_;
  int64 zero_bytes_ = 0;
  int64 table_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const WindowProblem& windows, const Call& likely) {
  return std::make_unique<WindowBackend>(windows, likely);
}

}  // namespace axfold::detail::gpu
