// The CPU back end. axes/ folds whole sequences, segments/ cut ones, and scan/ their prefixes and
// windows, all with the leaves of kernels/, on the threads of tasks/.
#pragma once

#include <memory>
#include <string>

#include "plan/scan_problem.hpp"

namespace axfold::detail::cpu {

std::unique_ptr<Backend> make_backend(const Problem& problem);
std::unique_ptr<Backend> make_backend(const ScanProblem& problem);
std::unique_ptr<Backend> make_backend(const WindowProblem& problem);

// The instruction set in use and the number of threads, such as "avx2, 16 threads".
std::string describe_processor();

}  // namespace axfold::detail::cpu
