// The members of FoldAccumulator, as far as they know no types.
#pragma once

#include "axfold/detail/functor/plan.hpp"
#include "axfold/detail/host/subtrees.hpp"

namespace axfold::detail {

// What MPI ranks can compare of their types.
struct FoldTypes {
  std::optional<DType> element;
  std::size_t element_bytes;
  std::size_t state_bytes;
};

AXFOLD_API Subtrees subtrees_for_fold(const FoldOptions& options, std::int64_t start);
AXFOLD_API void check_fold_update(const RunOptions& options);
AXFOLD_API void append_to_fold(Subtrees& subtrees, const FoldPlan& plan, const FoldTypes& types,
                               const std::shared_ptr<const Joiner>& joiner,
                               const Subtrees::Fill& fill);
AXFOLD_API void merge_folds(Subtrees& earlier, const Subtrees& later);
// Calls finish(buffer, length) with the states of all positions, on the CPU.
AXFOLD_API void finish_fold(const Subtrees& subtrees, bool has_initial,
                            const std::function<void(const char*, std::int64_t)>& finish);

}  // namespace axfold::detail
