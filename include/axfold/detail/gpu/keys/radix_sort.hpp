// A stable sort of items by label, from the lowest digit up.
#pragma once

#include "axfold/detail/core/labels.hpp"
#include "axfold/detail/gpu/keys/radix_job.hpp"
#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

// A block's keys. Each warp has a consecutive part, which its lanes take in turn.
template <class Label, class Item, bool kIsAligned, int kDigitBits, int kWarpSize>
class RadixTile {
 public:
  AXFOLD_DEVICE explicit RadixTile(const RadixJob& job)
      : job_(job),
        first_(int64{block_index()} * RadixJob::kTileKeys),
        size_(static_cast<int>(lesser<int64>(job.length - first_, RadixJob::kTileKeys))) {
    if (job.keys != nullptr) {
      keys_ = read<uint32, 4>(reinterpret_cast<const char*>(job.keys), 4);
    } else {
      const auto labels = read<Label, kIsAligned ? sizeof(Label) : 1>(job.labels, job.label_stride);
      keys_ = each([&](int i) { return group_of(labels[i], job.groups); });
    }
    // Those past the end sort last, and are never stored.
    keys_ = each([&](int i) { return place_of(i) < size_ ? keys_[i] : ~0U; });
  }

  AXFOLD_DEVICE void count() const {
    int32* const counts = counts_of(0);
    const int digit = thread_index();
    if (digit < kDigits) counts[digit] = 0;
    sync_block();
    AXFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (place_of(i) < size_) count_at_once(counts + digit_of(keys_[i]));
    }
    sync_block();
    if (digit < kDigits) job_.counts[digit * job_.tiles + block_index()] = counts[digit];
  }

  // The tile is sorted in shared memory first, so that each digit's items are stored together.
  AXFOLD_DEVICE void move() const {
    const Vector<int, kEach> ranks = ranks_in_tile();
    const auto items = job_.items != nullptr
                           ? read<Item, kIsAligned ? sizeof(Item) : 1>(job_.items, job_.item_stride)
                           : each([&](int i) { return static_cast<Item>(first_ + place_of(i)); });
    const auto rank_of = [](int i) { return i * RadixJob::kThreads + thread_index(); };
    const auto sorted = [&]<class T>(const Vector<T, kEach>& values) {
      AXFOLD_UNROLL
      for (int i = 0; i < kEach; ++i) shared_memory<T>(0)[ranks[i]] = values[i];
      sync_block();
      return each([&](int i) { return shared_memory<T>(0)[rank_of(i)]; });
    };
    const auto keys = sorted(keys_);
    const auto targets = each([&](int i) { return shifts()[digit_of(keys[i])] + rank_of(i); });
    const auto put = [&](auto* to, const auto& values) {
      AXFOLD_UNROLL
      for (int i = 0; i < kEach; ++i) {
        if (rank_of(i) < size_) to[targets[i]] = values[i];
      }
    };
    put(job_.moved_keys, keys);
    sync_block();
    put(reinterpret_cast<Item*>(job_.moved_items), sorted(items));
  }

 private:
  static constexpr int kEach = RadixJob::kThreadKeys;
  static constexpr int kDigits = 1 << kDigitBits;
  static constexpr int kWarps = RadixJob::kThreads / kWarpSize;

  AXFOLD_DEVICE static int lane() { return thread_index() % kWarpSize; }
  AXFOLD_DEVICE static int warp() { return thread_index() / kWarpSize; }
  AXFOLD_DEVICE static int place_of(int i) { return (warp() * kEach + i) * kWarpSize + lane(); }

  template <class Make>
  AXFOLD_DEVICE static auto each(const Make& make) {
    return vector_of<kEach>(make);
  }

  // In shared memory: a number for each digit in each warp; how far each digit's keys move from
  // their ranks; and the keys with the digits of each warp's threads.
  AXFOLD_DEVICE static int32* counts_of(int warp) {
    return shared_memory<int32>(RadixJob::kTileKeys * greater<int>(sizeof(Item), 4)) +
           warp * kDigits;
  }
  AXFOLD_DEVICE static int32* shifts() { return counts_of(kWarps); }
  AXFOLD_DEVICE static int32* totals() { return counts_of(kWarps + 1); }

  [[nodiscard]] AXFOLD_DEVICE int digit_of(uint32 key) const {
    return static_cast<int>(key >> job_.shift) & (kDigits - 1);
  }

  template <class T, int kAlignment>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kEach> read(const char* array, int64 stride) const {
    const char* const tile = array + first_ * stride;
    return each([&](int i) {
      return load_input<T, kAlignment>(tile + scaled(lesser(place_of(i), size_ - 1), stride));
    });
  }

  // Lanes with the same digit find each other by voting on its bits, and take the next places from
  // their warp's count of it.
  [[nodiscard]] AXFOLD_DEVICE int rank_in_warp(int digit) const {
    using Lanes = If<kWarpSize == 64, uint64, uint32>;
    Lanes peers = ~Lanes{0};
    AXFOLD_UNROLL
    for (int bit = 1; bit < kDigits; bit *= 2) {
      const auto ones = static_cast<Lanes>(vote<kWarpSize>((digit & bit) != 0));
      peers &= (digit & bit) != 0 ? ones : ~ones;
    }
    const int earlier = count_bits(peers & ((Lanes{1} << lane()) - 1));
    int32& count = counts_of(warp())[digit];
    const int rank = count + earlier;
    sync_warp();
    if (peers >> lane() == 1) count = rank + 1;
    sync_warp();
    return rank;
  }

  [[nodiscard]] AXFOLD_DEVICE Vector<int, kEach> ranks_in_tile() const {
    const int digit = thread_index();
    const int64 entry = lesser(digit, kDigits - 1) * job_.tiles + block_index();
    const int32 target = job_.cumulative_counts[entry] - job_.counts[entry];
    for (int i = lane(); i < kDigits; i += kWarpSize) counts_of(warp())[i] = 0;
    sync_warp();
    const auto ranks = each([&](int i) { return rank_in_warp(digit_of(keys_[i])); });
    sync_block();

    // A thread for each digit turns the warps' counts into their first ranks.
    int total = 0;
    for (int i = 0; i < kWarps && digit < kDigits; ++i) total += counts_of(i)[digit];
    int before = sum_through_lane<kWarpSize>(total, lane());
    if (lane() == kWarpSize - 1) totals()[warp()] = before;
    sync_block();
    before -= total;
    if (digit < kDigits) {
      for (int i = 0; i < warp(); ++i) before += totals()[i];
      shifts()[digit] = target - before;
      for (int i = 0; i < kWarps; ++i) {
        const int count = counts_of(i)[digit];
        counts_of(i)[digit] = before;
        before += count;
      }
    }
    sync_block();
    return each([&](int i) { return counts_of(warp())[digit_of(keys_[i])] + ranks[i]; });
  }

  const RadixJob& job_;
  int64 first_;
  int size_;
  Vector<uint32, kEach> keys_;
};

// A thread bisects the sorted keys for each group's first.
AXFOLD_DEVICE void find_offsets(const RadixJob& job) {
  const int64 group = int64{block_index()} * block_threads() + thread_index();
  if (group > job.groups) return;
  int64 before = 0;
  for (int64 step = int64{1} << 30; step > 0; step /= 2) {
    if (before + step <= job.length && job.keys[before + step - 1] < group) before += step;
  }
  job.offsets[group] = static_cast<int32>(before);
}

template <class Tile>
AXFOLD_DEVICE void sort_by_label(const RadixJob& job) {
  wait_for_earlier_kernels();
  if (job.step == RadixJob::Step::find_offsets) return find_offsets(job);
  const Tile tile(job);
  job.step == RadixJob::Step::count ? tile.count() : tile.move();
}

}  // namespace axfold::detail::gpu
