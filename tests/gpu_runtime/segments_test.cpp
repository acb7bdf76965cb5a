// What the segments' kernel meets only after minutes of work: a tally that overflows.
#include <array>

#include "../tested_gpu.hpp"
#include "axfold/detail/gpu/segments/tiling.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

// Counts the positions of segments that all start at 0.
constexpr const char* kOverlapping = R"(
#include "axfold/detail/gpu/segments/kernel.hpp"
using namespace axfold::detail;
using namespace axfold::detail::gpu;

struct Counting {
  using State = int32;
  AXFOLD_DEVICE static State lift(int32 x) { return x; }
  AXFOLD_DEVICE static State join(State a, State b) { return a + b; }
  AXFOLD_DEVICE static State finish(State state, int64) { return state; }
};

struct Arguments {
  using Element = int32;
  SegmentTiling tiling;
  int32* out;

  AXFOLD_DEVICE static int64 count() { return 3; }
  AXFOLD_DEVICE static Segment<int64> at(int64 segment) { return {0, 200000 + segment}; }
  AXFOLD_DEVICE static int sequence(int64) { return 0; }
  AXFOLD_DEVICE static int32 one(int, int64) { return 1; }
  template <int kCount>
  AXFOLD_DEVICE static Vector<int32, kCount> along(int, int64) { return {{1}}; }
  AXFOLD_DEVICE void put(int64 segment, int32 result) const { out[segment] = result; }
};

extern "C" __global__ void __launch_bounds__(1024)
axfold_kernel(AXFOLD_GRID_CONSTANT Arguments all) {
  reduce_segments<segment_shape(kWarpSize, 1, 1, 4, 4), int64>(all.tiling, all, all, Counting{}, all);
}
)";

TEST(Segments, HaveTheirResultsThoughTheirNodesOverflowTheTally) {
  const gpu::Card& card = gpu::card(tested_gpu());
  const gpu::SegmentLaunch launch(gpu::segment_shape(card.warp_size, 1, 1, 4, 4),
                                  {card.warp_size, card.multiprocessors}, 4, 1, 3, 600'003);
  const gpu::Buffer scratch(tested_gpu(), static_cast<std::size_t>(launch.bytes()), nullptr);
  gpu::fill_with_zeros(tested_gpu(), scratch.data(), static_cast<std::size_t>(launch.bytes()),
                       nullptr);
  const gpu::Tally nearly_full{(std::uint64_t{1} << gpu::kTallyBits) - 100, false};
  gpu::copy_and_wait(tested_gpu(), scratch.data(), &nearly_full, sizeof(nearly_full), nullptr);

  std::array<int, 3> lengths{};
  const gpu::Buffer out(tested_gpu(), sizeof(lengths), nullptr);
  struct {
    gpu::SegmentTiling tiling;
    void* out;
  } arguments{launch.in(static_cast<char*>(scratch.data())), out.data()};
  const gpu::Kernel& kernel = gpu::load_kernel(
      tested_gpu(), text("constexpr int kWarpSize = ", card.warp_size, ';', kOverlapping), "tally");
  gpu::launch(kernel, {static_cast<int>(launch.blocks), launch.threads, launch.shared_bytes},
              std::as_bytes(std::span(&arguments, 1)), nullptr);
  gpu::copy_and_wait(tested_gpu(), lengths.data(), out.data(), sizeof(lengths), nullptr);
  EXPECT_EQ(lengths, (std::array{200'000, 200'001, 200'002}));

  gpu::Tally left = nearly_full;
  gpu::copy_and_wait(tested_gpu(), &left, scratch.data(), sizeof(left), nullptr);
  EXPECT_EQ(left.counts + left.ended_blocks + left.taken_shares + left.finished_shares, 0U);
  EXPECT_FALSE(left.has_overflowed);
}

}  // namespace
}  // namespace axfold::test
