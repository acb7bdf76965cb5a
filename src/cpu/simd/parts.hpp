// The reducers' leaves are compiled in AXFOLD_PARTS translation units, to build in parallel.
#pragma once

#include "cpu/leaves.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Sets `leaves` if the fold belongs to this part.
template <int kPart>
void find_leaves(const Fold& fold, Wrapping wrapping, DType stored, VectorLeaves& leaves);

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
