// Adding -0 changes no number, so a range padded with it has the sum of its own tree, and needs no
// branch on that tree's shape. Every processor has the 16-byte vectors that outrun memory here.
#include "cpu/segments/sums.hpp"

#include <algorithm>
#include <array>

#include "cpu/kernels/statistics.hpp"
#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

using Floats [[gnu::vector_size(16)]] = float;
using Doubles [[gnu::vector_size(16)]] = double;
using Bits [[gnu::vector_size(16)]] = uint64;

constexpr int64 kBlockVectors = kSumBlockBytes / sizeof(Bits);

constexpr int64 kPrefetchedAhead = 2048;

// A block's worth of set bits, then of clear ones.
constexpr auto kKept = [] {
  std::array<std::byte, 2 * kSumBlockBytes> bytes{};
  std::fill_n(bytes.begin(), kSumBlockBytes, std::byte{0xFF});
  return bytes;
}();

// The sums of neighbours.
Floats pairs(Floats a, Floats b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}
Doubles pairs(Doubles a, Doubles b) {
  return __builtin_shufflevector(a, b, 0, 2) + __builtin_shufflevector(a, b, 1, 3);
}

// Each lane gets the sum of kCount neighbouring numbers.
template <int kCount = kBlockVectors, class Load>
AXFOLD_INLINE auto fold_vectors(const Load& load, int64 first = 0) {
  if constexpr (kCount == 1) {
    return load(first);
  } else {
    return pairs(fold_vectors<kCount / 2>(load, first),
                 fold_vectors<kCount / 2>(load, first + kCount / 2));
  }
}

template <class T, class Vector>
void sum_range(const std::byte* elements, int64 count, std::byte* state) {
  constexpr int64 kVectorBytes = sizeof(Vector);
  const Vector padding = -Vector{};
  Vector sums[kLongestSum * sizeof(T) / kSumBlockBytes + kBlockVectors];
  int64 size = 0;
  int64 left = count * int64{sizeof(T)};
  const auto prefetch = [&] {
    __builtin_prefetch(displaced(elements, kPrefetchedAhead));
    __builtin_prefetch(displaced(elements, kPrefetchedAhead + kCacheLine));
  };
  for (; left > kSumBlockBytes; left -= kSumBlockBytes, elements += kSumBlockBytes) {
    prefetch();
    sums[size++] = fold_vectors([&](int64 i) { return read<Vector>(elements + i * kVectorBytes); });
  }
  prefetch();
  sums[size++] = fold_vectors([&](int64 i) {
    const auto kept = read<Bits>(kKept.data() + kSumBlockBytes - left + i * kVectorBytes);
    return bit_cast<Vector>((read<Bits>(elements + i * kVectorBytes) & kept) |
                            (bit_cast<Bits>(padding) & ~kept));
  });
  do {
    std::fill_n(sums + size, kBlockVectors - 1, padding);
    size = ceil_div(size, kBlockVectors);
    for (int64 i = 0; i < size; ++i) {
      sums[i] = fold_vectors([&](int64 index) { return sums[index]; }, i * kBlockVectors);
    }
  } while (size > 1);
  Vector total = sums[0];
  for (int64 lanes = kVectorBytes / sizeof(T); lanes > 1; lanes /= 2) total = pairs(total, total);
  write<T>(state, total[0]);
}

}  // namespace

RangeSum find_range_sum(const Problem& problem) {
  if (problem.values || problem.wrapping != Wrapping::plain || problem.folds.size() != 1 ||
      problem.folds[0].is_range_safe || problem.segments.value().are_listed)
    return nullptr;
  const Operand& input = problem.inputs[0];
  if (!kCpuRules[problem.folds[0].reducer].is_a_sum() ||
      problem.folds[0].accumulator != input.dtype ||
      input.reduced.inner().stride != static_cast<int64>(size_of(input.dtype))) {
    return nullptr;
  }
  if (input.dtype == DType::float32) return sum_range<float, Floats>;
  return input.dtype == DType::float64 ? sum_range<double, Doubles> : nullptr;
}

}  // namespace axfold::detail::cpu
