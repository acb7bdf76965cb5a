// What an accumulator's small kernels meet only by chance in tests/chunks.
#include <cstdint>
#include <numeric>

#include "axfold/accumulator.hpp"
#include "axfold/detail/gpu/chunks/cut.hpp"
#include "caller.hpp"
#include "small_kernel.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

// Admits the next kernel, dawdles, and only then adds 1 to each word.
constexpr const char* kLateWriter = R"(
  using namespace axfold::detail;
  gpu::admit_next_kernel();
  for (int i = 0; i < 2000; ++i) {
    if (gpu::load_latest(reinterpret_cast<uint64*>(words)) + 1 == 0) return;
  }
  for (unsigned i = thread; i < 20000; i += blockDim.x) ++words[i];
)";

TEST(Chunks, AreNotReadUntilTheCallersKernelHasEnded) {
  constexpr std::size_t kBytes = 20000 * sizeof(unsigned);
  const InContext context;
  const Owned stream = new_stream();
  const gpu::Kernel& writer = gpu::load_kernel(tested_gpu(), kernel_source(kLateWriter), "late");
  const gpu::Buffer memory(tested_gpu(), kBytes, stream.get());
  auto* const words = static_cast<unsigned*>(memory.data());
  // One has only ragged ends, and the other blocks too.
  for (const std::int64_t length : {13, 19'999}) {
    gpu::fill_with_zeros(tested_gpu(), words, kBytes, stream.get());
    Accumulator accumulator(Stat::sum);
    for (int chunk = 0; chunk < 10; ++chunk) {
      gpu::launch(writer, {1, 256, 0}, std::as_bytes(std::span(&words, 1)), stream.get());
      accumulator.update(View(words, {length}, tested_gpu()), {.stream = stream.get()});
    }
    EXPECT_EQ(accumulator.result().item<std::uint64_t>(), 55U * static_cast<unsigned>(length));
  }
}

// The join is neither associative nor commutative, and its state has 256 bytes.
constexpr const char* kChainSource = R"(
#include "axfold/detail/gpu/chunks/kernels.hpp"
using namespace axfold::detail;
using namespace axfold::detail::gpu;

struct Mix {
  struct State {
    uint32 padding[63];
    uint32 word;
  };
  AXFOLD_DEVICE static State join(State a, const State& b, Sizes<int64> sizes) {
    a.word = a.word * 31 + b.word * 7 + static_cast<uint32>(3 * sizes.left + sizes.right);
    return a;
  }
};

extern "C" __global__ void axfold_kernel(AXFOLD_GRID_CONSTANT ChainJob job) {
  fold_chain<Mix::State>(job, Mix{}, [&](int64 output, const Mix::State& state) {
    reinterpret_cast<uint32*>(job.to)[output] = state.word;
  });
}
)";

TEST(Chunks, AChainOfMoreLinksThanABlockHasRowsIsJoinedInRounds) {
  constexpr std::size_t kOutputs = 70;
  constexpr std::size_t kStateWords = 64;
  constexpr unsigned kLinks = 7;
  constexpr unsigned kOnLeft = 0b0101100;
  std::vector<unsigned> words(kLinks * kOutputs * kStateWords);
  std::iota(words.begin(), words.end(), 0U);
  const std::size_t bytes = std::span(words).size_bytes();
  const gpu::Buffer buffers(tested_gpu(), bytes, nullptr);
  gpu::copy_and_wait(tested_gpu(), buffers.data(), words.data(), bytes, nullptr);

  detail::Chain chain{{}, kOnLeft, kLinks};
  std::vector<unsigned> expected(kOutputs);
  for (unsigned link = 0, covered = 0; link < kLinks; covered += ++link) {
    const unsigned length = link + 1;
    chain.links[link] = {static_cast<char*>(buffers.data()) + link * bytes / kLinks, length};
    for (std::size_t output = 0; output < kOutputs; ++output) {
      const unsigned next = words[(link * kOutputs + output + 1) * kStateWords - 1];
      unsigned& joined = expected[output];
      if (link == 0) {
        joined = next;
      } else if (chain.is_on_left(link)) {
        joined = next * 31 + joined * 7 + 3 * length + covered;
      } else {
        joined = joined * 31 + next * 7 + 3 * covered + length;
      }
    }
  }

  const gpu::Kernel& kernel = gpu::load_kernel(tested_gpu(), kChainSource, "chain");
  gpu::ChainJob job(chain, kOutputs, 4 * kStateWords);
  for (job.width_bits = 0; 1 << job.width_bits <= job.threads; ++job.width_bits) {
    const gpu::Buffer out(tested_gpu(), 4 * kOutputs, nullptr);
    gpu::fill_with_zeros(tested_gpu(), out.data(), 4 * kOutputs, nullptr);
    job.to = static_cast<char*>(out.data());
    gpu::launch(kernel, {static_cast<int>(job.grid_blocks()), job.threads, job.threads * 256},
                std::as_bytes(std::span(&job, 1)), nullptr);
    std::vector<unsigned> joined(kOutputs);
    gpu::copy_and_wait(tested_gpu(), joined.data(), out.data(), 4 * kOutputs, nullptr);
    EXPECT_EQ(joined, expected) << job.width_bits;
  }
}

}  // namespace
}  // namespace axfold::test
