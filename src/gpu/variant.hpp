// What tells one kernel from another, and the bytes of its argument.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "axfold/detail/gpu/choose.hpp"
#include "axfold/detail/gpu/map/geometry.hpp"
#include "gpu/input_access.hpp"
#include "plan/map_problem.hpp"

namespace axfold::detail::gpu {

// The part of a kernel that only a call can tell.
struct Variant {
  struct Output {
    int rank = 0;
    int alignment = 0;
    std::optional<DType> device_initial;
    friend bool operator==(const Output&, const Output&) = default;
  };

  std::array<int, kMaxInputs> input_alignments{};
  std::array<Output, kMaxFolds> outputs{};

  friend bool operator==(const Variant&, const Variant&) = default;
};

// The part that the plan fixes.
struct KernelPlan {
  const Problem& problem;
  Launch launch;
  std::vector<InputAccess> inputs;
  std::string own_shape = {};  // in source, if the kernel takes another type than KernelShape
};

KernelPlan kernel_plan_of(const Problem& problem, const Launch& launch);

Variant variant_of(const KernelPlan& plan, const Call& call);

// The `Arguments` of kernel_source, whose fields are all multiples of 8 bytes.
class Arguments {
 public:
  Arguments(const KernelPlan& plan, const Call& call, const Scratch& scratch);
  // Those of a map's kernel.
  Arguments(const MapProblem& problem, const MapGeometry& geometry, const Call& call);

  template <class Job>
  void append_job(const Job& job) {
    static_assert(sizeof(Job) <= kMaxJobBytes);
    append(job);
  }

  // A loader's or a writer's.
  void append_array(const std::byte* data, const Operand& operand);

  [[nodiscard]] std::span<const std::byte> bytes() const { return {bytes_.data(), size_}; }

 private:
  template <class T>
  void append(const T& field) {
    static_assert(sizeof(T) % 8 == 0);
    std::memcpy(bytes_.data() + size_, static_cast<const void*>(&field), sizeof(T));
    size_ += sizeof(T);
  }

  void append_map(const Walk& walk);

  static constexpr std::size_t kMaxPerArray =
      2 * sizeof(void*) + (kMaxRank + 1) * (sizeof(int64) + sizeof(Divisor)) + sizeof(Parameters);

  static constexpr std::size_t kMaxJobBytes = 4096;

  std::size_t size_ = 0;
  alignas(8) std::array<std::byte, sizeof(Tiling) + sizeof(Scratch) + kMaxJobBytes +
                                       (kMaxInputs + kMaxFolds) * kMaxPerArray +
                                       2 * kMaxScalars * sizeof(ScalarSlot)> bytes_;
};

}  // namespace axfold::detail::gpu
