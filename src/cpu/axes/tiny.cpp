#include "cpu/axes/tiny.hpp"

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "cpu/kernels/kernels.hpp"
#include "cpu/kernels/range_watch.hpp"
#include "cpu/kernels/target.hpp"

namespace axfold::detail::cpu {
namespace {

// In the time that a sum takes over one element. A larger state takes about twice that.
constexpr int64 kWorkPerResult = 24;
constexpr int64 kMaxWork = kMaxScalarLength + kWorkPerResult;

class TinyBackend final : public Backend {
 public:
  TinyBackend(const Problem& problem, const ScalarLeaves& leaves)
      : problem_(problem),
        leaves_(leaves),
        to_imaginary_(is_complex(input().dtype) ? static_cast<int64>(size_of(input().dtype)) / 2
                                                : 0),
        target_(chosen_target()) {}

  void run(const Call& call) const override {
    const RangeWatch range(call);
    const Destination& destination = call.outputs[0];
    const int64 stride = input().reduced.inner().stride;
    for (int64 output = 0; output < problem_.outputs; ++output) {
      const std::byte* const first = call.inputs[0] + input().kept.offset(output);
      Block block;  // NOLINT(cppcoreguidelines-pro-type-member-init): the leaf reads only these
      block.re = {first, stride, 0};
      block.im = {first + to_imaginary_, stride, 0};
      block.positions = problem_.length;
      alignas(kMaxResultBytes) std::byte state[kMaxScalarStateBytes];
      alignas(kMaxResultBytes) std::byte result[kMaxResultBytes];
      leaves_.fold(destination.parameters, block, state);
      leaves_.finish(destination.parameters, state, problem_.length, result);
      range.check(leaves_, state);
      leaves_.store(result, 1, destination.data + destination.walk.offset(output), 0);
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  [[nodiscard]] std::string describe() const override {
    return text("path: tiny, whole, 1 thread\ntarget: ", target_.name, '\n');
  }

 private:
  [[nodiscard]] const Operand& input() const { return problem_.inputs[0]; }

  const Problem& problem_;
  ScalarLeaves leaves_;
  int64 to_imaginary_;
  const Target& target_;
};

}  // namespace

std::unique_ptr<Backend> make_tiny_backend(const Problem& problem) {
  const Operand& input = problem.inputs[0];
  const Fold& fold = problem.folds[0];
  if (problem.values || problem.gives_states || problem.wrapping != Wrapping::plain ||
      problem.folds.size() != 1 || problem.length == 0 ||
      problem.outputs * problem.length > kMaxScalarLength || input.reduced.rank() != 1) {
    return nullptr;
  }
  if (!LaneConversion(chosen_target(), input.dtype, real_part_of(fold.accumulator)).stored_as_lanes)
    return nullptr;

  const ScalarLeaves leaves = scalar_leaves(fold, problem.wrapping);
  const bool simple = leaves.state_bytes <= static_cast<int64>(size_of(fold.accumulator));
  const int64 work = problem.outputs * (problem.length * (simple ? 1 : 2) + kWorkPerResult);
  if (work > kMaxWork) return nullptr;
  return std::make_unique<TinyBackend>(problem, leaves);
}

}  // namespace axfold::detail::cpu
