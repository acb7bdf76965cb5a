#include "gpu/kernel_variants.hpp"

#include <algorithm>

namespace axfold::detail::gpu {

KernelVariants::KernelVariants(KernelPlan plan, KernelBody body, const Call& likely)
    : plan_(std::move(plan)),
      body_(body),
      likely_variant_(variant_of(plan_, likely)),
      likely_kernel_(compile(likely_variant_)) {}

const Kernel& KernelVariants::for_call(const Call& call) const {
  const Variant variant = variant_of(plan_, call);
  if (variant == likely_variant_) return likely_kernel_;
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(others_, variant, &Known::first);
  if (known != others_.end()) return *known->second;
  return *others_.emplace_back(variant, &compile(variant)).second;
}

std::string KernelVariants::label_of(const Variant& variant) const {
  return body_.label.empty() ? kernel_label(plan_, variant) : std::string(body_.label);
}

const Kernel& KernelVariants::compile(const Variant& variant) const {
  return load_kernel(plan_.problem.device, kernel_source(plan_, variant, body_), label_of(variant));
}

void check_addresses(const Problem& problem, const Call& call, bool uses_workspace) {
  const Place place{problem.device, call.stream};
  for (std::size_t i = 0; problem.length > 0 && i < problem.inputs.size(); ++i) {
    if (!problem.inputs[i].is_index) check_accessible(place, call.inputs[i], problem.role_of(i));
  }
  for (const Destination& output : call.outputs) {
    check_accessible(place, output.data, "out");
    if (const void* initial = output.device_initial.data)
      check_accessible(place, initial, "initial");
  }
  if (problem.segments) check_accessible(place, call.offsets, "the offsets");
  if (call.workspace.data != nullptr && uses_workspace) {
    check_accessible(place, call.workspace.data, "the workspace");
  }
}

}  // namespace axfold::detail::gpu
