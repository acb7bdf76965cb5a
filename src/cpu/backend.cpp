#include "cpu/backend.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/fail.hpp"
#include "cpu/axes/backend.hpp"
#include "cpu/kernels/range_watch.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/segments/backend.hpp"
#include "cpu/tasks/threads.hpp"
#include "plan/reducer_type.hpp"
#include "plan/states.hpp"

namespace axfold::detail::cpu {
namespace {

std::unique_ptr<Backend> make_one_pass(const Problem& problem) {
  return problem.segments ? make_segmented_backend(problem) : make_axes_backend(problem);
}

Problem with_folds_range_safe(Problem problem, bool is_wanted) {
  for (Fold& fold : problem.folds) fold = with_range_safety(fold, is_wanted);
  return problem;
}

// From the whole states that a back end leaves side by side, to a StateArray.
void split_halves(const StateKind& kind, std::byte* data, int64 outputs) {
  auto* const array = reinterpret_cast<char*>(data);
  const std::vector<char> states(array, array + outputs * kind.bytes);
  AnyState state{};
  for (int64 output = 0; output < outputs; ++output) {
    std::copy_n(states.begin() + output * kind.bytes, kind.bytes, state.bytes);
    kind.put(array, outputs, output, state);
  }
}

bool raises_range_flags() {
  const DefaultFloatEnvironment environment;
  const unsigned callers = RangeFlags::read();
  RangeFlags::write(0);
  volatile float huge = 0x1p100F;
  huge = huge * huge;
  const bool is_raised = RangeFlags::read() != 0;
  RangeFlags::write(callers);
  return is_raised;
}

// Folds with the plain reducers, and again where needed with the range-safe ones; see
// range_watch.hpp. States that the problem gives are range-safe.
class RefoldingBackend final : public Backend {
 public:
  explicit RefoldingBackend(const Problem& problem) : problem_(problem) {
    if (problem.gives_states) {
      for (const Fold& fold : plain_.emplace(with_folds_range_safe(problem, false)).folds) {
        kinds_.push_back(state_kind(fold, problem.wrapping));
      }
    }
    first_ = make_one_pass(plain_ ? *plain_ : problem);
  }

  void run(const Call& given) const override {
    static const bool has_flags = raises_range_flags();
    RangeReport report{.has_flags = has_flags, .flag_was_raised = !has_flags};
    Call call = given;
    call.range_report = &report;
    first_->run(call);
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      const DefaultFloatEnvironment environment;
      const auto convert = kinds_[i].make_range_safe;
      auto* const states = reinterpret_cast<char*>(call.outputs[i].data);
      if (convert != nullptr && !convert(states, problem_.outputs)) {
        report.state_is_out_of_range = true;
      }
    }
    if (report.flag_was_raised && report.state_is_out_of_range) refold(given);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return first_->workspace_bytes(); }
  [[nodiscard]] std::string describe() const override { return first_->describe(); }

 private:
  // Planned only now, so that other calls pay nothing for it.
  [[gnu::noinline]] void refold(Call call) const {
    const Problem safe = with_folds_range_safe(problem_, true);
    call.workspace = {};
    make_one_pass(safe)->run(call);
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      split_halves(state_kind(safe.folds[i], safe.wrapping), call.outputs[i].data, safe.outputs);
    }
  }

  const Problem& problem_;
  // These two only if the problem gives states.
  std::optional<Problem> plain_;
  std::vector<StateKind> kinds_;
  std::unique_ptr<Backend> first_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Problem& problem) {
  const auto leaves_range = [](const Fold& fold) { return can_leave_range(fold); };
  if (std::ranges::none_of(problem.folds, leaves_range)) return make_one_pass(problem);
  return std::make_unique<RefoldingBackend>(problem);
}

std::string describe_processor() {
  const int threads = allowed_threads();
  return text(chosen_target().name, ", ", threads, threads == 1 ? " thread" : " threads");
}

}  // namespace axfold::detail::cpu
