// Scans and windows on the CPU. Each lifts a tile of the input to states, joins those with each
// other a level of the tree at a time, and finishes them all.
#pragma once

#include <memory>

#include "plan/scan_problem.hpp"

namespace axfold::detail::cpu {

std::unique_ptr<Backend> make_scan_backend(const ScanProblem& problem);
std::unique_ptr<Backend> make_window_backend(const WindowProblem& problem);

}  // namespace axfold::detail::cpu
