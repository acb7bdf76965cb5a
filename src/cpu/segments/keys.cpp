// Finds runs in two passes over the keys: each task counts its runs, and then writes them.
#include "cpu/segments/keys.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "axfold/detail/core/keys.hpp"
#include "base/dtypes.hpp"
#include "base/float_environment.hpp"
#include "base/interruption.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kKeysPerTask = int64{1} << 16;
constexpr int64 kKeysPerBlock = 64;

template <class Key>
struct Keys {
  const std::byte* data;
  int64 stride;

  // How many runs start from `first` up to `end`; `first` is not 0.
  [[nodiscard]] int count_starts(int64 first, int64 end) const {
    const auto with_stride = [&](int64 step) AXFOLD_INLINE_LAMBDA {
      int count = 0;
      for (int64 i = first; i < end; ++i) count += starts_at(i, step) ? 1 : 0;
      return count;
    };
    return stride == sizeof(Key) ? with_stride(sizeof(Key)) : with_stride(stride);
  }

  // Writes where they start, and their keys. Short runs would defeat a branch on each key.
  void list_starts(int64 first, int64 end, int64 count, int64* starts, std::byte* keys) const {
    for (int64 block = first; block < end && count > 0; block += kKeysPerBlock) {
      const int64 block_end = std::min(block + kKeysPerBlock, end);
      if (count_starts(block, block_end) == 0) continue;
      int64 found[kKeysPerBlock];
      int64 size = 0;
      for (int64 i = block; i < block_end; ++i) {
        found[size] = i;
        size += starts_at(i, stride) ? 1 : 0;
      }
      for (int64 i = 0; i < size && count > 0; ++i, --count, keys += sizeof(Key)) {
        *starts++ = found[i];
        std::memcpy(keys, data + found[i] * stride, sizeof(Key));
      }
    }
    if (count > 0) refuse_changed("keys");
  }

  [[nodiscard]] AXFOLD_INLINE bool starts_at(int64 i, int64 step) const {
    return differ(read<Key>(data + (i - 1) * step), read<Key>(data + i * step));
  }
};

template <class Key>
axfold::Runs runs_in(const View& view, int threads, Executor* executor) {
  const Keys<Key> keys{static_cast<const std::byte*>(view.data()), view.byte_strides()[0]};
  const int64 length = view.size();
  const int64 tasks = ceil_div(std::max<int64>(length - 1, 0), kKeysPerTask);
  const auto for_each_task = [&](const auto& body) {
    parallel_for(executor, threads, tasks, [&](int /*worker*/, int64 task) {
      checkpoint(kKeysPerTask);
      const DefaultFloatEnvironment environment;
      const int64 first = 1 + task * kKeysPerTask;
      body(static_cast<std::size_t>(task), first, std::min(first + kKeysPerTask, length));
    });
  };

  // How many runs start before each task's keys. The first key starts one.
  std::vector<int64> before(static_cast<std::size_t>(tasks) + 1, std::min<int64>(length, 1));
  for_each_task([&](std::size_t task, int64 first, int64 end) {
    before[task + 1] = keys.count_starts(first, end);
  });
  std::partial_sum(before.begin(), before.end(), before.begin());

  const int64 count = before.back();
  axfold::Runs runs{Array({count}, view.dtype()), Array({count + 1}, DType::int64)};
  auto* const starts = static_cast<int64*>(runs.offsets.mutable_data());
  auto* const firsts = static_cast<std::byte*>(runs.keys.mutable_data());
  starts[0] = 0;
  starts[count] = length;
  if (length > 0) std::memcpy(firsts, keys.data, sizeof(Key));
  for_each_task([&](std::size_t task, int64 first, int64 end) {
    keys.list_starts(first, end, before[task + 1] - before[task], starts + before[task],
                     firsts + before[task] * int64{sizeof(Key)});
  });
  return runs;
}

}  // namespace

axfold::Runs find_runs(const View& keys, int max_threads, Executor* executor) {
  const int threads = choose_threads(keys.size(), max_threads);
  return visit_dtype(keys.dtype(), [&]<class Key>(std::type_identity<Key>) {
    if constexpr (Integer<Key>) {
      return runs_in<std::make_unsigned_t<Key>>(keys, threads, executor);
    } else {
      return runs_in<Key>(keys, threads, executor);
    }
  });
}

}  // namespace axfold::detail::cpu
