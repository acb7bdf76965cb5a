#include "axfold/detail/functor/chunks.hpp"
#include "base/fail.hpp"
#include "plan/checks.hpp"

namespace axfold::detail {

Subtrees subtrees_for_fold(const FoldOptions& options, std::int64_t start) {
  return on_behalf_of("FoldAccumulator", [&] {
    check_threads(options.threads);
    if (options.workspace.data != nullptr) {
      fail(Error::Kind::value, "a workspace is given; expected none, as states are allocated");
    }
    return Subtrees("a fold", options.axes, start);
  });
}

void check_fold_update(const RunOptions& options) {
  if (options.where || options.weights || options.initial || options.offsets || options.labels ||
      options.workspace.data != nullptr) {
    fail(Error::Kind::value,
         "update: where, weights, initial, offsets, labels or a workspace is given;",
         " expected only a stream and an executor");
  }
}

void append_to_fold(Subtrees& subtrees, const FoldPlan& plan, const FoldTypes& types,
                    const std::shared_ptr<const Joiner>& joiner, const Subtrees::Fill& fill) {
  on_behalf_of("update", [&] {
    const std::string elements =
        text(types.state_bytes, "-byte states of ",
             types.element ? text(*types.element) : text(types.element_bytes, "-byte elements"));
    subtrees.append(plan.shape, {plan.shape, subtrees.axes(), elements}, joiner,
                    {plan.device, plan.options.stream}, fill);
  });
}

void merge_folds(Subtrees& earlier, const Subtrees& later) {
  on_behalf_of("merge", [&] { earlier.merge(later); });
}

void finish_fold(const Subtrees& subtrees, bool has_initial,
                 const std::function<void(const char*, std::int64_t)>& finish) {
  on_behalf_of("results", [&] {
    const int64 length = (subtrees.stop() - subtrees.start()) * subtrees.known_form().row_length;
    if (length == 0 && !has_initial) {
      fail(Error::Kind::value,
           "the sequences are empty; expected an element in each, or with_initial(reducer, state)");
    }
    Subtrees on_cpu = subtrees;
    on_cpu.move_to({});
    on_cpu.use_whole([&](const char* buffer) { finish(buffer, length); });
  });
}

}  // namespace axfold::detail
