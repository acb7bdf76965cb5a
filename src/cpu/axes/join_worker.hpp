// To a traced join what Worker is to the built-in reducers.
//
// A tile has a line of lanes for each position. Its lines fold into one, which carries up a binary
// counter.
#pragma once

#include "base/float_environment.hpp"
#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/join_states.hpp"
#include "cpu/tiles/evaluator.hpp"

namespace axfold::detail::cpu {

class JoinWorker {
 public:
  // `scratch` is the whole call's.
  JoinWorker(const Schedule& schedule, const Call& call, std::byte* scratch, int number);

  void fold_unit(int64 strip, int64 split);
  void merge_splits(Strip strip);
  void finish_empty() { finish({0, schedule_.problem.outputs}); }

 private:
  // An array for each part, in each level of a stack or for each split.
  struct StateSlots {
    std::byte* data;
    int64 lanes;  // in each array
    int64 stride;
    int64 first_lane = 0;
  };

  void fold_lanes(const Patch& patch);
  void fold_along(const Patch& patch);
  void fold_lines(const LinesOfParts& tile, int64 lines, int64 lanes, int64 span, int64 done,
                  const StateSlots& stack);
  void close(const StateSlots& stack, int64 lanes, int64 length);
  void finish(Strip strip);

  void join_after(const StateSlots& slots, int64 slot, int64 lanes);

  [[nodiscard]] Lines lines_on(const StateSlots& slots, int64 slot, std::size_t part) const;
  [[nodiscard]] std::byte* address(const StateSlots& slots, int64 slot, std::size_t part) const;
  void put(const StateSlots& slots, int64 slot, int64 lanes) const;
  [[nodiscard]] StateSlots stack(int64 first_lane) const;
  [[nodiscard]] StateSlots partials(int64 first_output) const;

  DefaultFloatEnvironment environment_;
  const Schedule& schedule_;
  const JoinKernels& kernels_;
  const Call& call_;
  std::byte* shared_;
  std::byte* own_;
  std::size_t parts_;
  Evaluator evaluator_;
  JoinStates states_;
};

}  // namespace axfold::detail::cpu
