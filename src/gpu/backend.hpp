// The GPU back end: chooses a kernel, has it compiled, and launches it.
#pragma once

#include <memory>

#include "plan/problem.hpp"

namespace axfold::detail::gpu {

// Compiles the kernel for `likely`, of which only alignments and layouts are looked at. A call that
// differs in those gets another kernel when it runs.
std::unique_ptr<Backend> make_backend(const Problem& problem, const Call& likely);

}  // namespace axfold::detail::gpu
