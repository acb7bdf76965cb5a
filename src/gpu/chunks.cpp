// The GPU's side of accumulators; axfold/detail/gpu/chunks/cut.hpp has the method.
#include <map>
#include <optional>
#include <utility>

#include "axfold/detail/gpu/chunks/cut.hpp"
#include "base/fail.hpp"
#include "gpu/backend.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/kernel_variants.hpp"
#include "plan/chunk_backends.hpp"
#include "plan/parts.hpp"
#include "plan/states.hpp"

namespace axfold::detail::gpu {
namespace {

// A kernel that has a problem's loader, reducer and storer, and a `job` and a body of its own. Each
// thread has a state in shared memory.
class SmallKernel {
 public:
  SmallKernel(Problem problem, const KernelBody& body) : problem_(std::move(problem)), body_(body) {
    for (const int64 bytes : StateBufferLayout(problem_).state_bytes) state_bytes_ += bytes;
    // Padding between the states of several at most makes each a multiple of 8 bytes.
    if (problem_.folds.size() > 1) state_bytes_ += 7 * std::ssize(problem_.folds);
  }

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] int64 state_bytes() const { return state_bytes_; }

  template <class Job>
  void start(const Call& call, const Job& job) {
    const DeviceScope scope(problem_.device);
    require_a_grid(problem_.device, job.grid_blocks(), problem_.outputs, " outputs");
    if (!kernels_) kernels_.emplace(kernel_plan_of(problem_, {}), body_, call);
    Arguments arguments(kernels_->plan(), call, {});
    arguments.append_job(job);
    const Grid grid{static_cast<int>(job.grid_blocks()), job.threads,
                    static_cast<int>(job.threads * state_bytes_), true};
    launch(kernels_->for_call(call), grid, arguments.bytes(), call.stream);
  }

 private:
  Problem problem_;
  KernelBody body_;
  int64 state_bytes_ = 0;
  std::optional<KernelVariants> kernels_;
};

constexpr KernelBody kFoldSubtrees{
    .header = "axfold/detail/gpu/chunks/kernels.hpp",
    .job = "ChunkCut",
    .call =
        "fold_subtrees<Stored>(arguments.job, arguments.loader, reducer, arguments.storer.order)",
    .label = "subtrees",
    .uses_state_buffers = true,
    .has_wide_index = true,
    .is_range_safe = true};
constexpr KernelBody kJoinOrFinish{
    .header = "axfold/detail/gpu/chunks/kernels.hpp",
    .job = "ChainJob",
    .call = "join_or_finish<Stored>(arguments.job, reducer, arguments.storer)",
    .label = "chain",
    .uses_state_buffers = true,
    .has_wide_index = true,
    .is_range_safe = true};

class GpuSubtrees final : public SubtreeBackend {
 public:
  explicit GpuSubtrees(const Problem& chunk) : subtrees_(chunk, kFoldSubtrees), layout_(chunk) {
    if (chunk.length > ChunkCut::kMaxPositions) {
      fail(Error::Kind::value, "the chunk has sequences of ", chunk.length,
           "; expected at most 2^40 on a GPU");
    }
    for (const Operand& input : chunk.inputs)
      element_bytes_ += static_cast<int64>(size_of(input.dtype));
  }

  void run(const Call& call, std::span<const Subtree> subtrees) override {
    const Problem& chunk = subtrees_.problem();
    const DeviceScope scope(chunk.device);
    for (std::size_t i = 0; i < chunk.inputs.size(); ++i) {
      if (!chunk.inputs[i].is_index)
        check_accessible({chunk.device, call.stream}, call.inputs[i], chunk.role_of(i));
    }
    ChunkCut cut(subtrees.data(), static_cast<int>(subtrees.size()), chunk.outputs,
                 subtrees_.state_bytes(), element_bytes_);
    if (cut.blocks == 0) return subtrees_.start(call, cut);

    int64 bytes = 0;
    for (const int64 each : layout_.state_bytes)
      bytes += state_array_bytes(cut.blocks * chunk.outputs, each);
    const CallScratch memory({chunk.device, call.stream}, nullptr, 0, bytes,
                             StreamScratch::Use::between_kernels);
    cut.block_buffer = memory.rest;
    fold_blocks(call, cut);
    subtrees_.start(call, cut);
  }

 private:
  struct Blocks {
    Problem problem;
    std::unique_ptr<Backend> backend;
  };

  void fold_blocks(Call call, const ChunkCut& cut) {
    const Problem& chunk = subtrees_.problem();
    std::vector destinations(call.outputs.begin(), call.outputs.end());
    for (Destination& destination : destinations) {
      destination.data = reinterpret_cast<std::byte*>(cut.block_buffer);
      destination.walk = repeated(destination.walk, {cut.blocks, chunk.outputs});
    }
    call.outputs = destinations;
    Blocks& blocks = blocks_[{cut.blocks, cut.block_length()}];
    if (!blocks.backend) blocks.problem = part_of(chunk, cut.blocks, cut.block_length(), true);
    aim_at(chunk, blocks.problem, cut.first_in_blocks, call);
    if (!blocks.backend) blocks.backend = make_backend(blocks.problem, call);
    blocks.backend->run(call);
  }

  SmallKernel subtrees_;
  StateBufferLayout layout_;
  int64 element_bytes_ = 0;
  std::map<std::pair<int64, int64>, Blocks> blocks_;  // by their number and length
};

class GpuStates final : public StateBackend {
 public:
  explicit GpuStates(const Problem& problem) : kernel_(problem, kJoinOrFinish) {}

  void join(const Call& call, const Chain& chain, char* to) override {
    ChainJob job(chain, kernel_.problem().outputs, kernel_.state_bytes());
    job.to = to;
    kernel_.start(call, job);
  }

  void finish(const Call& call, const char* buffer, int64 origin, int64 length) override {
    ChainJob job({{{buffer, length}}, 0, length > 0 ? 1 : 0}, kernel_.problem().outputs,
                 kernel_.state_bytes());
    job.origin = origin;
    kernel_.start(call, job);
  }

 private:
  SmallKernel kernel_;
};

}  // namespace

std::shared_ptr<SubtreeBackend> make_subtree_backend(const Problem& problem) {
  return std::make_shared<GpuSubtrees>(problem);
}

std::shared_ptr<StateBackend> make_state_backend(const Problem& problem) {
  return std::make_shared<GpuStates>(problem);
}

}  // namespace axfold::detail::gpu
