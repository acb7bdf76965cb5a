// Which instruction set's kernels run.
#pragma once

#include <vector>

#include "cpu/leaves.hpp"
#include "cpu/primitives.hpp"

namespace axfold::detail::cpu {

// Those that this machine can run, the best last.
std::vector<const Target*> supported_targets();

// Throws if the name is unknown or the machine lacks that instruction set.
const Target& target_named(std::string_view name);

// The best, unless AXFOLD_CPU_TARGET names another when this is called.
const Target& chosen_target();

const Primitives& primitives_of(const Target& target);

}  // namespace axfold::detail::cpu
