// Any bytes under a right checksum are refused, or are an accumulator that works.
#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "axfold/accumulator.hpp"
#include "axfold/detail/host/subtrees.hpp"
#include "chunks/checksum.hpp"
#include "support/check.hpp"
#include "verdict.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace axfold::test {
namespace {

constexpr std::size_t kChecksumBytes = 4;
// With no rows, a few bytes can rightly stand for a result of any size.
constexpr std::int64_t kMaxOutputs = 4096;

std::vector<std::byte> sealed(std::string_view body) {
  std::vector<std::byte> bytes(body.size() + kChecksumBytes);
  const std::uint32_t sum = detail::checksum(body);
  std::ranges::copy(std::as_bytes(std::span(body)), bytes.begin());
  std::memcpy(&bytes[body.size()], &sum, kChecksumBytes);
  return bytes;
}

// Throws if the choices do not suit each other.
std::vector<std::byte> random_accumulator(Random& random) {
  std::vector<Request> requests;
  for (int left = random.pick({1, 1, 2}); left > 0; --left) {
    Request& request = requests.emplace_back(random.pick(kAllStats));
    if (takes_initial(request.stat) && random.one_in(2)) request.initial = 1;
    if (random.one_in(8)) request.dtype = random.pick(kAllDTypes);
  }
  Tensor chunk = Tensor::input(random.pick(kAllDTypes), {{random.below(6), 2, 1}});
  fill(chunk, {Values::rough, true}, 4, random);
  const bool keep = !random.one_in(4);
  RunOptions operands;
  if (random.one_in(4)) operands.where = View(&keep, {});
  if (takes_weights(requests[0].stat) && random.one_in(2)) operands.weights = View(&keep, {});
  Accumulator accumulator(
      requests,
      {.axes = random.pick<Axes>({Axes::all(), {0}, {-1, 0}}), .skipna = random.one_in(4)},
      random.below(4));
  if (!random.one_in(16)) accumulator.update(chunk.view(), operands);
  return accumulator.to_bytes();
}

bool accepts(const std::vector<std::byte>& bytes) {
  std::optional<Accumulator> loaded;
  try {
    loaded = Accumulator::from_bytes(bytes);
    const detail::ChunkForm* form = detail::subtrees_of(*loaded).form();
    if (form == nullptr || form->outputs <= kMaxOutputs) static_cast<void>(loaded->results());
  } catch (const Error& error) {
    require_clear(error);
  }
  if (!loaded) return false;
  // Writing may only tidy the states: their NaNs, and those of no elements.
  const std::vector<std::byte> written = loaded->to_bytes();
  require(written.size() == bytes.size(), bytes.size(), " bytes became ", written.size());
  require(Accumulator::from_bytes(written).to_bytes() == written, "the bytes keep changing");
  return true;
}

}  // namespace
}  // namespace axfold::test

// Now and then it starts again from real bytes, so no corpus needs keeping.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  using namespace axfold::test;
  Random random(seed);
  if (size < 32 || random.one_in(8)) {
    try {
      const std::vector<std::byte> bytes = random_accumulator(random);
      size = std::min(bytes.size() - kChecksumBytes, room);
      std::memcpy(data, bytes.data(), size);
    } catch (const axfold::Error& error) {
      require_clear(error);
    }
  }
  return LLVMFuzzerMutate(data, size, size > 0 && random.one_in(2) ? size : room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace axfold::test;
  static Tally tally;
  ++tally.inputs;
  if (accepts(sealed({reinterpret_cast<const char*>(data), size}))) ++tally.accepted;
  return 0;
}
