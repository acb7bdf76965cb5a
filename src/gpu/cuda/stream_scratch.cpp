// Scratch memory that stays with a stream, so that a call is one launch and nothing else.
#include <map>
#include <mutex>
#include <utility>

#include "gpu/cuda/driver.hpp"
#include "gpu/runtime.hpp"

namespace axfold::detail::gpu {
namespace {

// A stream's end cannot be seen from here, so its memory is never taken back.
constexpr std::size_t kMostStreams = 32;

}  // namespace

void* stream_scratch(int device, Stream stream) {
  // Unlike handles, ids are never reused, and differ for each thread's default stream.
  using Key = std::pair<int, unsigned long long>;  // NOLINT(google-runtime-int): the driver's type
  static std::mutex mutex;
  static auto* const kept = new std::map<Key, Buffer>;  // outlives the streams

  const cuda::DeviceScope scope(device);
  if (cuda::is_capturing(stream)) return nullptr;
  Key key{device, 0};
  cuda::check(cuda::driver().StreamGetId(stream, &key.second), "identify the stream");

  const std::scoped_lock lock(mutex);
  if (const auto found = kept->find(key); found != kept->end()) return found->second.data();
  if (kept->size() == kMostStreams) return nullptr;
  std::map<Key, Buffer> fresh;  // joins the others only once it is cleared
  void* data = fresh.try_emplace(key, device, kStreamScratchBytes, stream).first->second.data();
  fill_with_zeros(device, data, kStreamCounterBytes, stream);
  kept->merge(fresh);
  return data;
}

}  // namespace axfold::detail::gpu
