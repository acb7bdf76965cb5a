#include "gpu/backend.hpp"

#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/kernel_variants.hpp"
#include "gpu/problem_traits.hpp"
#include "gpu/tuning.hpp"

namespace axfold::detail::gpu {
namespace {

constexpr std::size_t kScratchAlignment = 16;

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
      : kernels_(make_kernel_plan(problem), usual_body(problem), likely),
        plan_(kernels_.plan()),
        device_(problem.device) {}

  void run(const Call& call) const override {
    const DeviceScope scope(device_);
    check_addresses(plan_.problem, call, workspace_bytes() > 0);
    const Kernel& kernel = kernels_.for_call(call);
    if (workspace_bytes() == 0) return start(kernel, call, {});

    void* memory = call.workspace.data;
    if (memory == nullptr && counter_bytes() <= StreamScratch::kCounterBytes) {
      const StreamScratch kept(device_, call.stream, state_and_node_bytes(),
                               StreamScratch::Use::within_a_kernel);
      if (kept.data() != nullptr) {
        return start(kernel, call, divide_scratch(kept.data(), StreamScratch::kCounterBytes));
      }
    }
    std::size_t room = workspace_bytes();
    std::optional<Buffer> pooled;
    if (memory == nullptr) memory = pooled.emplace(device_, room, call.stream).data();
    std::align(kScratchAlignment, 0, memory, room);
    fill_with_zeros(device_, memory, counter_bytes(), call.stream);
    start(kernel, call, divide_scratch(memory, counter_bytes()));
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    const std::size_t bytes = state_and_node_bytes();
    return bytes == 0 ? 0 : kScratchAlignment + counter_bytes() + bytes;
  }

  [[nodiscard]] std::string describe() const override {
    const Launch& chosen = plan_.launch;
    return text("kernel: ", kernels_.likely_label(), ", merge levels ", chosen.merge_levels,
                "\nlaunch: ", chosen.blocks, " blocks of ", chosen.threads, " threads on ",
                card(device_).name, ", in patches of ", chosen.tiling.split, " positions of ",
                chosen.tiling.group.value(), " outputs\nmemory: ", chosen.shared_bytes,
                " bytes shared, ", workspace_bytes(), " bytes of workspace\n",
                "shape: ", shape_source(chosen.shape), ", ", chosen.resident_blocks,
                " resident, nodes of ", chosen.tiling.node, ", ", chosen.node_blocks,
                " blocks before\n");
  }

 private:
  [[nodiscard]] std::size_t counter_bytes() const {
    return round_up(static_cast<std::size_t>(plan_.launch.counters) * sizeof(uint32),
                    kScratchAlignment);
  }

  [[nodiscard]] std::size_t state_and_node_bytes() const {
    const Launch& chosen = plan_.launch;
    return static_cast<std::size_t>(chosen.scratch_state_bytes + chosen.scratch_node_bytes);
  }

  [[nodiscard]] Scratch divide_scratch(void* memory, std::size_t bytes_before_states) const {
    auto* const counters = static_cast<uint32*>(memory);
    uint32* const states = counters + bytes_before_states / sizeof(uint32);
    return {counters, states, states + plan_.launch.scratch_state_bytes / 4, false};
  }

  void start(const Kernel& kernel, const Call& call, Scratch scratch) const {
    const Launch& chosen = plan_.launch;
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

  KernelVariants kernels_;
  const KernelPlan& plan_;
  Device device_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Problem& problem, const Call& likely) {
  return std::make_unique<GpuBackend>(problem, likely);
}

}  // namespace axfold::detail::gpu
