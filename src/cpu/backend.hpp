// The CPU back end: SIMD leaves, tiling and threads.
#pragma once

#include <memory>
#include <string>

#include "plan/problem.hpp"

namespace axfold::detail::cpu {

std::unique_ptr<Backend> make_backend(const Problem& problem);

// The instruction set in use and the number of threads, such as "avx2, 16 threads".
std::string describe_processor();

}  // namespace axfold::detail::cpu
