// A counting sort. Each task counts the labels of its part, and then knows where its elements go.
#include "cpu/segments/label_sort.hpp"

#include <algorithm>

#include "axfold/detail/core/labels.hpp"
#include "base/interruption.hpp"
#include "cpu/segments/batch.hpp"
#include "cpu/tasks/executor.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kWorkPerLabel = 64;
constexpr int64 kLabelsPerCheckpoint = 1 << 14;
constexpr int64 kLabelsAhead = 32;
constexpr int64 kFewGroups = 256;

// The first pass keeps each label as a Code. That is less to read again, and no other thread can
// change it meanwhile.
template <class Code>
class CountingSort final : public Backend {
 public:
  explicit CountingSort(const LabelSort& sort)
      : sort_(sort),
        pitch_(round_up(sort.groups + 1, kCacheLine)),
        // Together they have no more counters than labels.
        parts_(std::clamp<int64>(sort.length / pitch_, 1,
                                 choose_threads(sort.length, sort.max_threads, kWorkPerLabel))) {}

  void run(const Call& call) const override {
    auto* const counters = static_cast<int32*>(call.workspace.data);
    auto* const codes = reinterpret_cast<Code*>(counters + parts_ * pitch_);
    const auto for_each_stretch = [&](const auto& visit) {
      const int threads = usable_threads(static_cast<int>(parts_));
      parallel_for(call.executor, threads, parts_, [&](int /*worker*/, int64 part) {
        const int64 end = sort_.length * (part + 1) / parts_;
        for (int64 first = sort_.length * part / parts_; first < end;
             first += kLabelsPerCheckpoint) {
          checkpoint(kLabelsPerCheckpoint);
          visit(counters + part * pitch_, first, std::min(first + kLabelsPerCheckpoint, end));
        }
      });
    };

    std::fill_n(counters, parts_ * pitch_, 0);
    for_each_stretch(
        [&](int32* own, int64 first, int64 end) { count(call, codes, own, first, end); });
    auto* const offsets = reinterpret_cast<int32*>(call.outputs[0].data);
    int32 place = 0;
    for (int64 group = 0; group <= sort_.groups; ++group) {
      offsets[group] = place;
      for (int64 part = 0; part < parts_; ++part)
        place += std::exchange(counters[part * pitch_ + group], place);
    }
    for_each_stretch(
        [&](int32* own, int64 first, int64 end) { move(call, codes, own, first, end); });
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return static_cast<std::size_t>(parts_ * pitch_) * sizeof(int32) +
           static_cast<std::size_t>(sort_.length) * sizeof(Code);
  }

  [[nodiscard]] std::string describe() const override {
    return text("sort: ", sort_.element_bytes == 0 ? "positions" : "elements", " by counting, ",
                parts_, parts_ == 1 ? " thread\n" : " threads\n");
  }

 private:
  void count(const Call& call, Code* codes, int32* counters, int64 first, int64 end) const {
    visit_dtype(sort_.dtype, [=, labels = call.labels, stride = sort_.stride,
                              groups = sort_.groups]<class Label>(std::type_identity<Label>) {
      if constexpr (Integer<Label> || kSame<Label, Boolean>) {
        for (int64 i = first; i < end; ++i) {
          const uint32 group = group_of(read<Label>(labels + i * stride), groups);
          codes[i] = static_cast<Code>(group);
          ++counters[group];
        }
      }
    });
  }

  void move(const Call& call, const Code* codes, int32* places, int64 first, int64 end) const {
    // The hardware follows only a few streams. Those of few groups need their next line.
    const int64 beyond = sort_.groups <= kFewGroups ? kCacheLine : 0;
    const auto move_each = [=, to = call.outputs[1].data](auto size, const auto& put) {
      const auto at = [&](int32 place) { return to + static_cast<std::size_t>(place) * size; };
      for (int64 i = first; i < end; ++i) {
        const Code later = codes[std::min(i + kLabelsAhead, end - 1)];
        __builtin_prefetch(displaced(at(places[later]), beyond), 1);
        put(at(places[codes[i]]++), i);
      }
    };
    if (sort_.element_bytes == 0) {
      return move_each(std::integral_constant<std::size_t, sizeof(int32)>{},
                       [](std::byte* to, int64 i) { write(to, static_cast<int32>(i)); });
    }
    with_size(sort_.element_bytes, [&](auto size) {
      move_each(size, [size, from = call.inputs[0], stride = sort_.element_stride](
                          std::byte* to, int64 i) { std::memcpy(to, from + i * stride, size); });
    });
  }

  LabelSort sort_;
  int64 pitch_;  // of the parts' counters
  int64 parts_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const LabelSort& sort) {
  if (sort.groups <= UINT16_MAX) return std::make_unique<CountingSort<uint16>>(sort);
  return std::make_unique<CountingSort<uint32>>(sort);
}

}  // namespace axfold::detail::cpu
