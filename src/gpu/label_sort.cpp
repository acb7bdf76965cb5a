// The launches of a radix sort by label.
#include <algorithm>
#include <bit>

#include "axfold/detail/gpu/keys/radix_job.hpp"
#include "gpu/backend.hpp"
#include "gpu/kernel_variants.hpp"
#include "plan/typing.hpp"

namespace axfold::detail::gpu {
namespace {

class RadixSort final : public Backend {
 public:
  explicit RadixSort(const LabelSort& sort)
      : sort_(sort),
        item_bytes_(sort.element_bytes == 0 ? 4 : static_cast<int>(sort.element_bytes)),
        tiles_(ceil_div<int64>(sort.length, RadixJob::kTileKeys)) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64>(sort.groups)));
    const int digits = ceil_div(bits, RadixJob::kMaxDigitBits);
    digit_bits_ = ceil_div(bits, std::max(digits, 1));
    digits_ = tiles_ == 0 ? 0 : digits;
    const int warp_size = card(sort.device).warp_size;
    shared_bytes_ = RadixJob::shared_bytes(item_bytes_, digit_bits_, warp_size);
    for (const bool is_aligned : {false, true}) {
      sources_.push_back(
          text("#include \"axfold/detail/gpu/keys/radix_sort.hpp\"\n"
               "namespace axfold::detail::gpu {\n"
               "using Arguments = RadixJob;\n"
               "AXFOLD_DEVICE void run(const Arguments& job) { sort_by_label<RadixTile<",
               source_name_of(sort.dtype), ", uint", 8 * item_bytes_, ", ", std::boolalpha,
               is_aligned, ", ", digit_bits_, ", ", warp_size, ">>(job); }\n}\n",
               entry_source(RadixJob::kThreads, item_bytes_ > 4 ? 2 : 3)));
    }
    kernel_for(nullptr, nullptr);
    if (tiles_ == 0) return;

    counting_.device = sort.device;
    counting_.length = tiles_ << digit_bits_;
    counting_.inputs = {{DType::int32, {}, {}, {0, counting_.length * 4}}};
    counting_.inputs[0].reduced.append({counting_.length, 4});
    counting_.folds = {choose_fold({Stat::sum, DType::int32}, DType::int32, counting_.length, {})};
    const Destination likely{nullptr, {}, {}, {}, 4};
    scan_ = make_backend(ScanProblem{counting_, false}, {.inputs = {}, .outputs = {&likely, 1}});
  }

  void run(const Call& call) const override {
    const DeviceScope scope(sort_.device);
    if (tiles_ > 0) check_accessible({sort_.device, call.stream}, call.labels, "the labels");
    check_accessible({sort_.device, call.stream}, call.workspace.data, "the workspace");
    const std::byte* const elements = sort_.element_bytes == 0 ? nullptr : call.inputs[0];
    if (tiles_ > 0 && elements != nullptr)
      check_accessible({sort_.device, call.stream}, elements, "the input");
    const Kernel& kernel = kernel_for(call.labels, elements);
    auto* memory = static_cast<std::byte*>(call.workspace.data);
    const auto take = [&](int64 words) {
      return reinterpret_cast<int32*>(std::exchange(memory, memory + bytes_of(words)));
    };
    int32* const counts = take(counting_.length);
    int32* const cumulative = take(counting_.length);
    // The digits take turns between these, so that the last ends in the first of each.
    int32* const keys[] = {take(sort_.length), take(spare_length())};
    void* const items[] = {call.outputs[1].data, take(spare_item_words())};

    RadixJob job{};
    job.tiles = tiles_;
    job.length = sort_.length;
    job.groups = sort_.groups;
    job.labels = reinterpret_cast<const char*>(call.labels);
    job.label_stride = sort_.stride;
    job.items = reinterpret_cast<const char*>(elements);
    job.item_stride = sort_.element_stride;
    job.counts = counts;
    job.cumulative_counts = cumulative;
    job.offsets = reinterpret_cast<int32*>(call.outputs[0].data);
    const auto start = [&](RadixJob::Step step, int64 blocks) {
      job.step = step;
      launch(kernel, {static_cast<int>(blocks), RadixJob::kThreads, shared_bytes_, true},
             std::as_bytes(std::span(&job, 1)), call.stream);
    };
    for (int left = digits_ - 1; left >= 0; --left, job.shift += digit_bits_) {
      job.moved_keys = reinterpret_cast<uint32*>(keys[left % 2]);
      job.moved_items = static_cast<char*>(items[left % 2]);
      start(RadixJob::Step::count, tiles_);
      const Destination sums{reinterpret_cast<std::byte*>(cumulative), {}, {}, {}, 4};
      scan_->run({.inputs = {reinterpret_cast<std::byte*>(counts)},
                  .outputs = {&sums, 1},
                  .stream = call.stream,
                  .workspace = {memory, scan_->workspace_bytes()}});
      start(RadixJob::Step::move, tiles_);
      job.keys = job.moved_keys;
      job.items = job.moved_items;
      job.item_stride = item_bytes_;
    }
    start(RadixJob::Step::find_offsets, sort_.groups / RadixJob::kThreads + 1);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return 2 * bytes_of(counting_.length) + bytes_of(sort_.length) + bytes_of(spare_length()) +
           bytes_of(spare_item_words()) + (scan_ ? scan_->workspace_bytes() : 0);
  }

  [[nodiscard]] std::string describe() const override {
    return text("sort: ", sort_.element_bytes == 0 ? "positions" : "elements", " by ", digits_,
                " digits of ", digit_bits_, " bits\n");
  }

 private:
  static std::size_t bytes_of(int64 words) {
    return static_cast<std::size_t>(round_up<int64>(4 * words, CallScratch::kAlignment));
  }

  [[nodiscard]] int64 spare_length() const { return digits_ > 1 ? sort_.length : 0; }
  [[nodiscard]] int64 spare_item_words() const {
    return ceil_div<int64>(spare_length() * item_bytes_, 4);
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard): planning only compiles it
  const Kernel& kernel_for(const void* labels, const void* elements) const {
    const auto is_natural = [](const void* data, int64 stride, int size) {
      return alignment_of(data, alignment_of(stride, size)) == size;
    };
    const bool is_aligned =
        is_natural(labels, sort_.stride, static_cast<int>(size_of(sort_.dtype))) &&
        is_natural(elements, sort_.element_stride, item_bytes_);
    return load_kernel(sort_.device, sources_[is_aligned ? 1 : 0], "sort by label");
  }

  LabelSort sort_;
  int item_bytes_;
  int shared_bytes_ = 0;
  int64 tiles_;
  int digits_ = 0;
  int digit_bits_ = 0;
  std::vector<std::string> sources_;  // for unaligned arrays, and aligned ones
  Problem counting_;
  std::unique_ptr<Backend> scan_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const LabelSort& sort) {
  return std::make_unique<RadixSort>(sort);
}

}  // namespace axfold::detail::gpu
