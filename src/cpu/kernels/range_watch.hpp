// Keeps results in range on the CPU. A call folds with the plain reducers first. It folds again
// with the range-safe ones only if a final state is out of range, and the processor saw an overflow
// or an underflow: without one, the state is exact, or has a NaN or an infinity of the input's.
#pragma once

#include <atomic>

#include "base/float_environment.hpp"
#include "cpu/kernels/scalar.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

// What a call's threads have seen.
struct RangeReport {
  bool has_flags = true;  // Valgrind raises none, and then every state is checked
  std::atomic<bool> flag_was_raised = false;
  std::atomic<bool> state_is_out_of_range = false;
};

namespace cpu {

// One thread's part in that report, and its floating-point environment.
class RangeWatch {
 public:
  explicit RangeWatch(const Call& call) : report_(call.range_report) {
    if (report_ == nullptr) return;
    callers_flags_ = RangeFlags::read();
    if (callers_flags_ != 0) RangeFlags::write(0);
  }

  ~RangeWatch() {
    if (report_ == nullptr) return;
    const unsigned flags = RangeFlags::read();
    if (flags != 0) report_->flag_was_raised.store(true, std::memory_order_relaxed);
    if (flags != callers_flags_) RangeFlags::write(callers_flags_);
  }

  RangeWatch(const RangeWatch&) = delete;
  RangeWatch& operator=(const RangeWatch&) = delete;

  // For final states that this thread alone has folded, once it has finished them. There may be
  // several tables of them, `pitch` lanes apart.
  void check(const VectorLeaves& leaves, const std::byte* states, int64 lanes, int64 tables = 1,
             int64 pitch = 0) const {
    if (leaves.in_range == nullptr || (RangeFlags::read() == 0 && report_->has_flags)) return;
    for (int64 i = 0; i < tables; ++i) {
      note(leaves.in_range(states + i * pitch * leaves.state_bytes, lanes));
    }
  }

  // For any final state.
  void check(const ScalarLeaves& leaves, const std::byte* state) const {
    if (leaves.in_range != nullptr) note(leaves.in_range(state));
  }

  void note(bool in_range) const {
    if (!in_range && !report_->state_is_out_of_range.load(std::memory_order_relaxed))
      report_->state_is_out_of_range.store(true, std::memory_order_relaxed);
  }

 private:
  DefaultFloatEnvironment environment_;
  RangeReport* report_;
  unsigned callers_flags_ = 0;
};

}  // namespace cpu
}  // namespace axfold::detail
