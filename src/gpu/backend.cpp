#include "gpu/backend.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"
#include "gpu/tuning.hpp"

namespace axfold::detail::gpu {
namespace {

KernelPlan make_kernel_plan(const Problem& problem) {
  const Card& gpu = card(problem.device);
  const ProblemTraits traits = traits_of(problem);
  const Tuning tuning =
      with_overrides(suited_to(problem, tuning_for(gpu.architecture, traits.input_bytes)));
  const Launch launch = Chooser(traits, {gpu.warp_size, gpu.multiprocessors}, tuning).choose();
  require_a_grid(problem.device, std::max(launch.blocks, launch.node_blocks), problem.outputs,
                 " sequences of ", problem.length);
  return kernel_plan_of(problem, launch);
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(const Problem& problem, const Call& likely)
      : kernels_(make_kernel_plan(problem), usual_body(problem), likely), plan_(kernels_.plan()) {}

  void run(const Call& call) const override {
    const DeviceScope scope(plan_.problem.device);
    check_addresses(plan_.problem, call, workspace_bytes() > 0);
    const Kernel& kernel = kernels_.for_call(call);
    const CallScratch memory({plan_.problem.device, call.stream}, call.workspace.data,
                             counter_bytes(), state_and_node_bytes(),
                             StreamScratch::Use::within_a_kernel);
    const Launch& chosen = plan_.launch;
    auto* const states = reinterpret_cast<uint32*>(memory.rest);
    Scratch scratch{reinterpret_cast<uint32*>(memory.counters), states,
                    states + chosen.scratch_state_bytes / 4};
    const auto start_grid = [&](int64 blocks, int shared_bytes) {
      launch(kernel, {static_cast<int>(blocks), chosen.threads, shared_bytes, true},
             Arguments(plan_, call, scratch).bytes(), call.stream);
    };
    if (chosen.node_blocks > 0) {
      start_grid(chosen.node_blocks, chosen.node_shared_bytes);
      scratch.nodes_are_written = true;
    }
    start_grid(chosen.blocks, chosen.shared_bytes);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    const int64 bytes = state_and_node_bytes();
    return static_cast<std::size_t>(bytes == 0 ? 0
                                               : CallScratch::kAlignment + counter_bytes() + bytes);
  }

  [[nodiscard]] std::string describe() const override {
    const Launch& chosen = plan_.launch;
    return text("kernel: ", kernels_.likely_label(), ", merge levels ", chosen.merge_levels,
                "\nlaunch: ", chosen.blocks, " blocks of ", chosen.threads, " threads on ",
                card(plan_.problem.device).name, ", in patches of ", chosen.tiling.split,
                " positions of ", chosen.tiling.group.value(),
                " outputs\nmemory: ", chosen.shared_bytes, " bytes shared, ", workspace_bytes(),
                " bytes of workspace\n", "shape: ", shape_source(chosen.shape), ", ",
                chosen.resident_blocks, " resident, nodes of ", chosen.tiling.node, ", ",
                chosen.node_blocks, " blocks before\n");
  }

 private:
  [[nodiscard]] int64 counter_bytes() const {
    return round_up<int64>(plan_.launch.counters * 4, CallScratch::kAlignment);
  }

  [[nodiscard]] int64 state_and_node_bytes() const {
    return plan_.launch.scratch_state_bytes + plan_.launch.scratch_node_bytes;
  }

  KernelVariants kernels_;
  const KernelPlan& plan_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Problem& problem, const Call& likely) {
  if (problem.segments) return make_segmented_backend(problem, likely);
  return std::make_unique<GpuBackend>(problem, likely);
}

}  // namespace axfold::detail::gpu
