// ReduceByKey's kernel by itself, so that the emulator runs it too. tests/nvcc has the whole call.
#include <array>
#include <bit>
#include <random>

#include "../tested_gpu.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

using std::int64_t;
using std::uint32_t;

// The reducer is neither associative nor commutative, and minds the sizes of its two sides.
constexpr const char* kSource = R"(
#include "axfold/detail/gpu/keys/by_key.hpp"
using namespace axfold::detail;
using namespace axfold::detail::gpu;

struct Mix {
  using State = Vector<uint32, kWords>;
  AXFOLD_DEVICE static State lift(uint32 x) { return {{x}}; }
  AXFOLD_DEVICE static State join(const State& a, const State& b, Sizes<int> sizes) {
    return {{(a[0] ^ a[0] >> 15) * 0x2C1B3C6DU + b[0] * 0x297A2D39U + 3 * sizes.left + sizes.right}};
  }
  AXFOLD_DEVICE static State join(const State& a, const State& b, EqualSizes<int> sizes) {
    return join(a, b, Sizes<int>{sizes.left, sizes.left});
  }
  AXFOLD_DEVICE static uint32 finish(const State& state, int count) { return state[0] + count; }
};

struct Arguments {
  using Element = uint32;
  int64 length;
  const uint32* keys;
  const uint32* values;
  uint64* words;
  int64* open;
  uint32* out;

  AXFOLD_DEVICE uint32 at(int64 position) const { return keys[position]; }
  AXFOLD_DEVICE static bool equal(uint32 a, uint32 b) { return a == b; }
  AXFOLD_DEVICE const uint32* sequence(int64) const { return values; }
  AXFOLD_DEVICE static uint32 one(const uint32* cursor, int64 position) { return cursor[position]; }
  AXFOLD_DEVICE void count(int64 runs) const { out[0] = runs; }
  AXFOLD_DEVICE void key(int64 run, uint32 first) const { out[1 + 2 * run] = first; }
  AXFOLD_DEVICE void result(int64 run, uint32 folded) const { out[2 + 2 * run] = folded; }
};

extern "C" __global__ void axfold_kernel(AXFOLD_GRID_CONSTANT Arguments all) {
  const KeyTiling tiling{all.length, all.words, {all.words + 2, grid_blocks()},
                         {all.open, reinterpret_cast<OpenRun*>(all.open + 1)},
                         reinterpret_cast<uint32*>(all.words + 1)};
  reduce_tile_by_key<kWarpSize, kRows>(tiling, all, all, Mix{}, all);
  restore_zeros<kWarpSize>(tiling);
}
)";

uint32_t plain_fold(std::span<const uint32_t> values) {
  if (values.size() == 1) return values[0];
  const std::size_t left = std::bit_floor(values.size() - 1);
  const uint32_t a = plain_fold(values.first(left));
  return (a ^ a >> 15) * 0x2C1B3C6DU + plain_fold(values.subspan(left)) * 0x297A2D39U +
         static_cast<uint32_t>(2 * left + values.size());
}

template <class T>
class OnGpu {
 public:
  explicit OnGpu(std::vector<T> values) : values_(std::move(values)) {
    gpu::copy_and_wait(tested_gpu(), data(), values_.data(), bytes(), nullptr);
  }

  [[nodiscard]] void* data() const { return buffer_.data(); }

  const std::vector<T>& read() {
    gpu::copy_and_wait(tested_gpu(), values_.data(), data(), bytes(), nullptr);
    return values_;
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return std::span(values_).size_bytes(); }

  std::vector<T> values_;
  gpu::Buffer buffer_{tested_gpu(), bytes(), nullptr};
};

// Run lengths have a random number of bits, below `bits`.
void check_runs(int rows, int state_words, std::size_t length, unsigned bits) {
  SCOPED_TRACE(text(rows, " rows, ", state_words, " words, length ", length, ", bits ", bits));
  const std::size_t tile = std::size_t{256} * static_cast<std::size_t>(rows);
  const std::size_t tiles = std::max<std::size_t>((length + tile - 1) / tile, 1);
  std::mt19937 random(bits);
  std::vector<uint32_t> values(length);
  for (uint32_t& value : values) value = static_cast<uint32_t>(random());

  std::vector<uint32_t> keys;
  std::vector<uint32_t> expected{0};
  std::vector<int64_t> expected_open{0};
  while (keys.size() < length) {
    const std::size_t begin = keys.size();
    const std::size_t most = std::size_t{1} << random() % bits;
    const std::size_t end = std::min(length, begin + 1 + random() % most);
    const uint32_t run = expected[0]++;
    keys.resize(end, run % 3);
    const bool is_open = end == length || end / tile > begin / tile;
    const uint32_t folded = plain_fold(std::span(values).subspan(begin, end - begin));
    expected.insert(expected.end(),
                    {run % 3, is_open ? 0 : folded + static_cast<uint32_t>(end - begin)});
    if (!is_open) continue;
    ++expected_open[0];
    expected_open.insert(expected_open.end(),
                         {static_cast<int64_t>(begin), static_cast<int64_t>(end), run});
  }

  const OnGpu keys_in(keys);
  const OnGpu values_in(values);
  const std::vector<int64_t> zeros(2 * tiles + 5);
  OnGpu words{zeros};
  OnGpu open{std::vector<int64_t>(expected_open.size())};
  OnGpu out{std::vector<uint32_t>(expected.size())};
  const struct {
    std::size_t length;
    std::array<void*, 5> arrays;
  } arguments{length, {keys_in.data(), values_in.data(), words.data(), open.data(), out.data()}};
  const std::string source = text("constexpr int kWarpSize = ", gpu::card(tested_gpu()).warp_size,
                                  ", kRows = ", rows, ", kWords = ", state_words, ";", kSource);
  gpu::launch(gpu::load_kernel(tested_gpu(), source, "by_key"),
              {static_cast<int>(tiles), 256, 32 << 10}, std::as_bytes(std::span(&arguments, 1)),
              nullptr);
  EXPECT_EQ(out.read(), expected);
  EXPECT_EQ(open.read(), expected_open);
  EXPECT_EQ(words.read(), zeros);
}

TEST(ByKey, FoldsTheRunsWithinTilesAndListsTheOthers) {
  for (const std::size_t length : {0U, 1U, 4095U, 4096U, 4097U}) check_runs(16, 1, length, 7);
  for (const unsigned bits : {1U, 6U, 10U, 13U, 17U}) check_runs(16, 1, 150'001, bits);
}

TEST(ByKey, TakesWiderStatesInSmallerTiles) {
  for (const auto& [rows, words] : {std::pair{8, 2}, {4, 3}, {2, 8}, {1, 16}})
    check_runs(rows, words, 20'001, 11);
}

// These are not staged in shared memory. Their small tiles reach the prefix counts' third level.
TEST(ByKey, TakesLargeStates) { check_runs(1, 17, 270'001, 11); }

}  // namespace
}  // namespace axfold::test
