// Scans on a GPU. States are range-safe throughout, since every one of them gives a result.
#include <bit>

#include "gpu/scan/slice_kernel.hpp"

namespace axfold::detail::gpu {
namespace {

// A thread's states, which stay in registers.
constexpr int kScanRegisterBytes = 128;
// Where sectors allow, a tile of columns has this many times the bytes of its published totals.
constexpr int kInputPerTotal = 32;

SliceLaunch<ScanJob> choose_launch(const ScanProblem& scan, const SliceTraits& traits) {
  const Problem& problem = scan.reduction;
  const Card& gpu = card(problem.device);
  const int states = traits.states_in(kScanRegisterBytes);
  const int warps = kMaxBlockThreads / gpu.warp_size;
  const int64 length = power_of_two_ceil(problem.length);
  const bool is_light = traits.state_bytes <= 8 && traits.cost == 1;
  KernelShape shape{.kind = KernelKind::rows, .warp_size = gpu.warp_size};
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
    // Lanes that take positions in turn read and write whole sectors, but exchange every state.
    shape.vector = is_light ? 1 : fit(length / shape.team, 1, vector);
    shape.loads = is_light ? fit(length / shape.team, 1, states) : 1;
  }

  const int teams = gpu.warp_size / shape.team;
  const int warps_along = fit(length / node_of(shape), 1, warps);
  const int64 tiles = ceil_div<int64>(problem.length, int64{node_of(shape)} * warps_along);
  const int64 groups = ceil_div<int64>(problem.outputs, int64{teams} * (warps / warps_along));
  const auto levels = static_cast<int>(std::bit_width(static_cast<uint64>(tiles - 1)));
  const int totals = warps_along == 1 ? 0 : (warps + levels) * teams;
  // Other blocks keep memory busy while one waits for the tiles before it.
  const int resident_blocks = traits.columns == 1 ? 4 : 3;
  return {{.shape = shape,
           .tiling = {},
           .blocks = tiles * groups,
           .threads = kMaxBlockThreads,
           .shared_bytes = 16 + totals * traits.state_bytes,
           .resident_blocks = is_light ? resident_blocks : 1},
          {problem.outputs,
           problem.length,
           Divisor(groups),
           static_cast<int32>(tiles),
           warps_along,
           nullptr,
           {}}};
}

class ScanBackend final : public Backend {
 public:
  ScanBackend(const ScanProblem& scan, const SliceLaunch<ScanJob>& chosen, int state_bytes,
              const Call& likely)
      : problem_(scan.reduction),
        kernel_(
            problem_, chosen,
            {.header = "axfold/detail/gpu/scan/scan.hpp",
             .job = "ScanJob",
             .call = scan.reverse ? "scan<kShape, true, Index>(arguments.job, arguments.loader, "
                                    "reducer, arguments.storer)"
                                  : "scan<kShape, false, Index>(arguments.job, arguments.loader, "
                                    "reducer, arguments.storer)",
             .label = "scan",
             .is_range_safe = may_refold(problem_)},
            likely) {
    const int teams = chosen.launch.shape.warp_size / chosen.launch.shape.team;
    // A published word has a mark of its own size.
    if (chosen.job.tiles > 1) zero_bytes_ = 16 + chosen.launch.blocks * teams * 2 * state_bytes;
  }

  void run(const Call& call) const override {
    const DeviceScope scope(problem_.device);
    check_addresses(problem_, call, zero_bytes_ > 0);
    const Kernel& kernel = kernel_.for_call(call);
    const CallScratch memory({problem_.device, call.stream}, call.workspace.data, zero_bytes_, 0);
    ScanJob job = kernel_.job();
    job.words = reinterpret_cast<uint64*>(memory.counters);
    kernel_.start(kernel, job, call);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_for(zero_bytes_); }

  [[nodiscard]] std::string describe() const override {
    return text(kernel_.describe(), "memory: ", workspace_bytes(), " bytes of workspace\n");
  }

 private:
  const Problem& problem_;
  SliceKernel<ScanJob> kernel_;
  int64 zero_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const ScanProblem& scan, const Call& likely) {
  const SliceTraits traits(scan.reduction, true);
  return std::make_unique<ScanBackend>(scan, choose_launch(scan, traits), traits.state_bytes,
                                       likely);
}

}  // namespace axfold::detail::gpu
