// A Tuning's fields by name, for AXFOLD_GPU_TUNING and the search.
#pragma once

#include <span>
#include <string_view>

#include "axfold/detail/gpu/tuning.hpp"

namespace axfold::detail::gpu {

struct Knob {
  std::string_view name;
  int& (*field)(Tuning&);
  int lowest;
  int highest;
  bool power_of_two;
};

// In the order of the fields.
std::span<const Knob> knobs();

// Applies AXFOLD_GPU_TUNING, a list such as "threads=128,rows.loads=4". Throws if it is malformed.
Tuning with_overrides(Tuning tuning);

}  // namespace axfold::detail::gpu
