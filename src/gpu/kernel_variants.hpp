// The kernels of one plan, each compiled when a call first needs it.
#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "gpu/driver/runtime.hpp"
#include "gpu/kernel_source.hpp"
#include "gpu/variant.hpp"

namespace axfold::detail::gpu {

// Safe to use from many threads at once.
class KernelVariants {
 public:
  // Compiles the kernel for `likely`, which later calls find without a lock.
  KernelVariants(KernelPlan plan, KernelBody body, const Call& likely);

  [[nodiscard]] const KernelPlan& plan() const { return plan_; }
  [[nodiscard]] std::string likely_label() const { return label_of(likely_variant_); }
  [[nodiscard]] const Kernel& for_call(const Call& call) const;

 private:
  using Known = std::pair<Variant, const Kernel*>;

  [[nodiscard]] std::string label_of(const Variant& variant) const;
  [[nodiscard]] const Kernel& compile(const Variant& variant) const;

  KernelPlan plan_;
  KernelBody body_;
  Variant likely_variant_;
  const Kernel& likely_kernel_;
  mutable std::mutex mutex_;
  mutable std::vector<Known> others_;
};

// Throws unless the problem's GPU can reach the call's inputs, outputs and offsets, and its
// workspace if that is used.
void check_addresses(const Problem& problem, const Call& call, bool uses_workspace);

}  // namespace axfold::detail::gpu
