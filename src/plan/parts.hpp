// Problems that are made from another, so that the ordinary back ends can work on states.
#pragma once

#include "axfold/detail/core/basics.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// Whether any range of the operand's positions is an array of its own, at another address.
inline bool can_be_sliced(const Operand& operand) {
  return !operand.is_index && operand.reduced.rank() == 1;
}

// `blocks` neighbouring ranges of `length` positions, as that many times the outputs. Each input is
// sliced if it can be and `slices` is set, and is otherwise windowed.
Problem part_of(const Problem& chunk, int64 blocks, int64 length, bool slices);

// Turns a call of the chunk into one of the part that starts at position `first`.
void aim_at(const Problem& chunk, const Problem& part, int64 first, Call& call);

// The chunk's reducer, over `outputs` sequences of 2 positions. For a join, those are two buffers,
// one after the other; a statistic's inputs only have types.
Problem states_problem(const Problem& chunk);

}  // namespace axfold::detail
