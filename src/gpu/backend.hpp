// The GPU back end: chooses a kernel, has it compiled, and launches it.
#pragma once

#include <memory>

#include "axfold/segments.hpp"
#include "plan/label_sort.hpp"
#include "plan/matmul_problem.hpp"
#include "plan/scan_problem.hpp"

namespace axfold::detail::gpu {

// Compiles the kernel for `likely`, of which only alignments and layouts are looked at. A call that
// differs in those gets another kernel when it runs.
std::unique_ptr<Backend> make_backend(const Problem& problem, const Call& likely);
std::unique_ptr<Backend> make_backend(const ScanProblem& scan, const Call& likely);
std::unique_ptr<Backend> make_backend(const WindowProblem& windows, const Call& likely);

// Null if its tiles would leave most of the GPU idle.
std::unique_ptr<Backend> make_backend(const MatmulProblem& problem, const Call& likely);

// Its call must have a workspace, aligned to 16 bytes.
std::unique_ptr<Backend> make_backend(const LabelSort& sort);

// What that makes for a problem that has `segments`. The host has not read the offsets, which are
// aligned: each is clamped to the axis, and a segment that ends before it starts is empty. It
// checks that the device can reach the call's addresses.
std::unique_ptr<Backend> make_segmented_backend(const Problem& problem, const Call& likely);

// As axfold::find_runs, of keys that have rank 1, any stride and alignment, and perhaps no element.
// The arrays are contiguous and belong to `stream`. It waits, and so throws under graph capture.
axfold::Runs find_runs(const View& keys, Stream stream);

}  // namespace axfold::detail::gpu
