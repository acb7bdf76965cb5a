// Which instruction set's kernels run.
#pragma once

#include <vector>

#include "cpu/kernels/leaves.hpp"
#include "cpu/kernels/primitives.hpp"

namespace axfold::detail::cpu {

// Those that this machine can run, the best last.
std::vector<const Target*> supported_targets();

// Throws if the name is unknown or the machine lacks that instruction set.
const Target& target_named(std::string_view name);

// The best, unless AXFOLD_CPU_TARGET names another when this is called.
const Target& chosen_target();

// The same, but AVX2 in place of AVX-512 if there are so few columns that it holds them. Wider
// vectors would take a copy to fill, from twice as many places.
const Target& target_for_columns(int64 columns, int64 lane_bytes);

// Whether a core reads memory fastest as one prefetched stream, as AMD's do, and not as several.
bool prefers_one_stream();

const Primitives& primitives_of(const Target& target);

}  // namespace axfold::detail::cpu
