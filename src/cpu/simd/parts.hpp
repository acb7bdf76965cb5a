// What a Target takes from other translation units. The reducers' leaves are in AXFOLD_PARTS of
// them, to build in parallel.
#pragma once

#include "cpu/kernels/leaves.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Sets `leaves` if the fold belongs to this part.
template <int kPart>
void find_leaves(const Fold& fold, Wrapping wrapping, DType stored, VectorLeaves& leaves);

VectorLeaves find_multiplying_leaves(DType factors);

Condenser find_condenser(Condensed goal, DType stored);

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
