#include "cpu/kernels/target.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace axfold::detail::cpu {

#if defined(__x86_64__)
namespace baseline {
extern const Target kTarget;
extern const Primitives kPrimitives;
}  // namespace baseline
namespace avx2 {
extern const Target kTarget;
extern const Primitives kPrimitives;
}  // namespace avx2
namespace avx512 {
extern const Target kTarget;
extern const Primitives kPrimitives;
}  // namespace avx512
#else
namespace neon {
extern const Target kTarget;
extern const Primitives kPrimitives;
}  // namespace neon
#endif

namespace {

// Each needs all that the one before it does.
#if defined(__x86_64__)
#if defined(AXFOLD_WITHOUT_AVX512)
constexpr std::array kTargets{&baseline::kTarget, &avx2::kTarget};
constexpr std::array kPrimitives{&baseline::kPrimitives, &avx2::kPrimitives};
#else
constexpr std::array kTargets{&baseline::kTarget, &avx2::kTarget, &avx512::kTarget};
constexpr std::array kPrimitives{&baseline::kPrimitives, &avx2::kPrimitives, &avx512::kPrimitives};
#endif

// These built-ins also ask whether the system saves the registers. Every processor with the
// features below has the lesser ones that CMakeLists.txt allows.
std::size_t count_supported() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return 1;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return has_avx512 ? kTargets.size() : 2;
}

bool is_amd() { return __builtin_cpu_is("amd"); }
#else
constexpr std::array kTargets{&neon::kTarget};
constexpr std::array kPrimitives{&neon::kPrimitives};

std::size_t count_supported() { return 1; }

bool is_amd() { return false; }
#endif

}  // namespace

std::vector<const Target*> supported_targets() {
  return {kTargets.begin(), kTargets.begin() + count_supported()};
}

const Target& target_named(std::string_view name) {
  std::string names;
  for (const Target* target : supported_targets()) {
    if (name == target->name) return *target;
    names.append(names.empty() ? "" : ", ").append(target->name);
  }
  fail(Error::Kind::value, "AXFOLD_CPU_TARGET is \"", name,
       "\"; expected one that this machine supports: ", names);
}

const Target& chosen_target() {
  const std::string name = environment("AXFOLD_CPU_TARGET");
  if (!name.empty()) return target_named(name);
  return *kTargets[count_supported() - 1];
}

const Target& target_for_columns(int64 columns, int64 lane_bytes) {
  const Target& chosen = chosen_target();
  if (chosen.lanes_of_32_bits <= 8 || columns * lane_bytes > 32 ||
      !environment("AXFOLD_CPU_TARGET").empty()) {
    return chosen;
  }
  return target_named("avx2");
}

bool prefers_one_stream() {
  const std::string streams = environment("AXFOLD_TEST_STREAMS");
  if (streams.empty()) return is_amd();
  if (streams != "one" && streams != "several")
    fail(Error::Kind::value, "AXFOLD_TEST_STREAMS is \"", streams, "\"; expected one or several");
  return streams == "one";
}

const Primitives& primitives_of(const Target& target) {
  const auto index = std::ranges::find(kTargets, &target) - kTargets.begin();
  return *kPrimitives[static_cast<std::size_t>(index)];
}

}  // namespace axfold::detail::cpu
