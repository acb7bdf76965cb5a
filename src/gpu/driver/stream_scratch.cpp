// Scratch memory that stays with a stream, so that a call is its launches and nothing else.
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "gpu/driver/driver.hpp"

namespace axfold::detail::gpu {
namespace {

// A stream's end cannot be seen from here, so its memory is never taken back.
constexpr std::size_t kMaxStreams = 32;
constexpr std::size_t kMinBytes = 512 << 10;
constexpr std::size_t kMaxBytes = 4 << 20;

struct Kept {
  std::mutex turn;
  std::unique_ptr<Buffer> buffer;
  std::size_t bytes = 0;  // after the counters
};

// Null once there are too many streams.
Kept* kept_for(const Card& gpu, std::uint64_t stream_id, StreamScratch::Use use) {
  using Key = std::pair<const Card*, std::uint64_t>;
  static std::mutex mutex;
  static auto* const by_stream = new std::map<Key, std::array<Kept, 2>>;  // outlives the streams

  const Key key{&gpu, stream_id};
  const std::scoped_lock lock(mutex);
  if (by_stream->size() == kMaxStreams && !by_stream->contains(key)) return nullptr;
  return &(*by_stream)[key][static_cast<std::size_t>(use)];
}

}  // namespace

StreamScratch::StreamScratch(Device device, Stream stream, std::size_t bytes, Use use) {
  const DeviceScope scope(device);
  if (bytes > kMaxBytes || scope.driver().is_capturing(stream)) return;
  const auto id = scope.driver().identify(stream);
  Kept* const kept = id ? kept_for(card(device), *id, use) : nullptr;
  if (kept == nullptr) return;
  turn_ = std::unique_lock(kept->turn);
  if (!kept->buffer || kept->bytes < bytes) {
    const std::size_t room = std::bit_ceil(std::max(bytes, kMinBytes));
    auto larger = std::make_unique<Buffer>(device, kCounterBytes + room, stream);
    fill_with_zeros(device, larger->data(), kCounterBytes, stream);
    kept->buffer = std::move(larger);
    kept->bytes = room;
  }
  data_ = kept->buffer->data();
}

CallScratch::CallScratch(Place place, void* workspace, std::int64_t counter_bytes,
                         std::int64_t bytes, std::optional<StreamScratch::Use> use) {
  const auto [device, stream] = place;
  const auto zeros = static_cast<std::size_t>(counter_bytes);
  const auto others = static_cast<std::size_t>(bytes);
  if (zeros + others == 0) return;
  if (workspace == nullptr && use && zeros <= StreamScratch::kCounterBytes &&
      kept_.emplace(device, stream, others, *use).data() != nullptr) {
    counters = static_cast<char*>(kept_->data());
    rest = counters + StreamScratch::kCounterBytes;
    return;
  }
  std::size_t room = kAlignment + zeros + others;
  if (workspace == nullptr) workspace = pooled_.emplace(device, room, stream).data();
  counters = static_cast<char*>(std::align(kAlignment, 0, workspace, room));
  rest = counters + zeros;
  if (zeros > 0) fill_with_zeros(device, counters, zeros, stream);
}

}  // namespace axfold::detail::gpu
