// What the choice of a kernel needs to know about a problem.
#pragma once

#include "axfold/detail/gpu/choose.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::gpu {

// The fold that a kernel reads its input with. One whose state does not show whether it has left
// the range is range-safe from the start.
Fold first_pass_of(const Fold& fold);

// Whether a state of that pass can be out of range; see axfold/detail/gpu/refold.hpp.
bool may_refold(const Problem& problem);

ProblemTraits traits_of(const Problem& problem);

// Leaves registers for what the table does not know of. An expression gets fewer loads at a time,
// since its inputs share them and its code is there once for each element in flight.
Tuning suited_to(const Problem& problem, Tuning tuning);

// The type in which a join's state holds an operand. An index that the join only chooses among
// stays as narrow as it was loaded.
DType state_type(const Problem& problem, std::size_t operand);

}  // namespace axfold::detail::gpu
