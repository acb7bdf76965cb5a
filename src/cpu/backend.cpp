#include "cpu/backend.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "base/fail.hpp"
#include "cpu/axes/backend.hpp"
#include "cpu/kernels/kernels.hpp"
#include "cpu/kernels/range_watch.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/scan/backend.hpp"
#include "cpu/segments/backend.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tasks/threads.hpp"
#include "plan/reducer_type.hpp"
#include "plan/states.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kMinElementsApart = 4096;
constexpr int64 kLargestTableApart = 1024;
// A larger input may well be a mapped file, which should be read once.
constexpr int64 kMaxElementsApart = int64{1} << 29;

using MakePass = std::function<std::unique_ptr<Backend>(const Problem&)>;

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
  RefoldingBackend(const Problem& problem, MakePass make_pass)
      : problem_(problem), make_pass_(std::move(make_pass)) {
    if (problem.gives_states) {
      for (const Fold& fold : plain_.emplace(with_folds_range_safe(problem, false)).folds) {
        kinds_.push_back(state_kind(fold, problem.wrapping));
      }
    }
    first_ = make_pass_(plain_ ? *plain_ : problem);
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
    make_pass_(safe)->run(call);
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      split_halves(state_kind(safe.folds[i], safe.wrapping), call.outputs[i].data, safe.outputs);
    }
  }

  const Problem& problem_;
  MakePass make_pass_;
  // These two only if the problem gives states.
  std::optional<Problem> plain_;
  std::vector<StateKind> kinds_;
  std::unique_ptr<Backend> first_;
};

// Runs each statistic by itself.
class SeparateBackend final : public Backend {
 public:
  explicit SeparateBackend(const Problem& problem) : problems_(problem.folds.size(), problem) {
    for (std::size_t i = 0; i < problems_.size(); ++i) {
      problems_[i].folds = {problem.folds[i]};
      const auto& backend = backends_.emplace_back(make_backend(problems_[i]));
      workspace_bytes_ = std::max(workspace_bytes_, backend->workspace_bytes());
    }
  }

  void run(const Call& given) const override {
    Call call = given;
    std::optional<AlignedScratch> shared;
    if (given.workspace.bytes < workspace_bytes_)
      call.workspace = {shared.emplace(Workspace{}, workspace_bytes_, 1).data(), workspace_bytes_};
    for (std::size_t i = 0; i < backends_.size(); ++i) {
      call.outputs = given.outputs.subspan(i, 1);
      backends_[i]->run(call);
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }

  [[nodiscard]] std::string describe() const override {
    std::string lines = "each statistic reads the input by itself\n";
    for (const auto& backend : backends_) lines += backend->describe();
    return lines;
  }

 private:
  std::vector<Problem> problems_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::size_t workspace_bytes_ = 0;
};

// Alone, a statistic takes narrow elements and small tables as they are. Copying them to a shared
// tile costs more than reading them again.
bool is_faster_apart(const Problem& problem) {
  const int64 elements = problem.outputs * problem.length;
  const Operand& input = problem.inputs[0];
  const bool has_small_tables = problem.pattern == Pattern::columns && input.kept.rank() > 1 &&
                                input.kept.inner().size * problem.length <= kLargestTableApart;
  const bool shares_a_tile = std::ranges::any_of(problem.folds, [&](const Fold& fold) {
    return std::ranges::count(problem.folds, fold.accumulator, &Fold::accumulator) > 1;
  });
  return problem.folds.size() > 1 && !problem.values && !problem.segments &&
         problem.wrapping == Wrapping::plain &&
         size_of(input.dtype) <= (has_small_tables || !shares_a_tile ? 4 : 2) &&
         elements >= kMinElementsApart && elements <= kMaxElementsApart;
}

// Whether a join only adds each of its operands, all of one floating type.
bool only_adds(const Problem& problem) {
  if (!problem.join || problem.segments || problem.gives_states || problem.length == 0)
    return false;
  const std::vector<Instruction>& code = problem.join->code;
  const DType type = problem.folds[0].accumulator;
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const Instruction& sum = code[problem.join->results[i].re];
    const auto has = [&](Op side) {
      const Instruction wanted{side, type, {static_cast<Register>(i)}};
      return code[sum.arguments[0]] == wanted || code[sum.arguments[1]] == wanted;
    };
    if (problem.folds[i].accumulator != type || sum.op != Op::add || !has(Op::left) ||
        !has(Op::right)) {
      return false;
    }
  }
  return category_of(type) == Category::floating;
}

// Runs such a join with the leaves of `sum`, still in one pass.
class SumsBackend final : public Backend {
 public:
  explicit SumsBackend(Problem problem) : problem_(std::move(problem)) {
    problem_.join.reset();
    for (Fold& fold : problem_.folds) fold.reducer = kSumReducer;
    sums_ = make_axes_backend(problem_);
  }

  void run(const Call& call) const override { sums_->run(call); }
  [[nodiscard]] std::size_t workspace_bytes() const override { return sums_->workspace_bytes(); }
  [[nodiscard]] std::string describe() const override { return sums_->describe(); }

 private:
  Problem problem_;
  std::unique_ptr<Backend> sums_;
};

std::unique_ptr<Backend> kept_in_range(const Problem& problem, const MakePass& make_pass) {
  const auto leaves_range = [](const Fold& fold) { return can_leave_range(fold); };
  if (std::ranges::none_of(problem.folds, leaves_range)) return make_pass(problem);
  return std::make_unique<RefoldingBackend>(problem, make_pass);
}

}  // namespace

std::unique_ptr<Backend> make_backend(const Problem& problem) {
  if (only_adds(problem)) return std::make_unique<SumsBackend>(problem);
  if (is_faster_apart(problem)) return std::make_unique<SeparateBackend>(problem);
  return kept_in_range(problem, make_one_pass);
}

std::unique_ptr<Backend> make_backend(const ScanProblem& problem) {
  return kept_in_range(problem.reduction, [reverse = problem.reverse](const Problem& reduction) {
    return make_scan_backend({reduction, reverse});
  });
}

std::unique_ptr<Backend> make_backend(const WindowProblem& problem) {
  return kept_in_range(problem.reduction, [windows = problem.windows](const Problem& reduction) {
    return make_window_backend({reduction, windows});
  });
}

std::string describe_processor() {
  const int threads = usable_threads(std::numeric_limits<int>::max());
  return text(chosen_target().name, ", ", threads, threads == 1 ? " thread" : " threads");
}

}  // namespace axfold::detail::cpu
