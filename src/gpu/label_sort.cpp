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
        warps_(kMaxBlockThreads / card(sort.device).warp_size),
        tiles_(ceil_div<int64>(sort.length, RadixJob::kTileKeys)) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64>(sort.groups)));
    digits_ = tiles_ == 0 ? 0 : ceil_div(bits, RadixJob::kMaxDigitBits);
    digit_bits_ = ceil_div(bits, std::max(digits_, 1));
    for (const int alignment : {1, static_cast<int>(size_of(sort.dtype))}) {
      sources_.push_back(
          text("#include \"axfold/detail/gpu/keys/radix_sort.hpp\"\n"
               "namespace axfold::detail::gpu {\n"
               "using Arguments = RadixJob;\n"
               "AXFOLD_DEVICE void run(const Arguments& job) { sort_by_label<",
               source_name_of(sort.dtype), ", ", alignment, ", ", card(sort.device).warp_size,
               ">(job); }\n}\n", entry_source(kMaxBlockThreads, 1)));
    }
    kernel_for(nullptr);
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
    const Kernel& kernel = kernel_for(call.labels);
    auto* memory = static_cast<std::byte*>(call.workspace.data);
    const auto take = [&](int64 words) {
      return reinterpret_cast<int32*>(std::exchange(memory, memory + bytes_of(words)));
    };
    int32* const counts = take(counting_.length);
    int32* const cumulative = take(counting_.length);
    // The digits take turns between these, so that the last ends in the first of each.
    int32* const keys[] = {take(sort_.length), take(spare_length())};
    int32* const positions[] = {reinterpret_cast<int32*>(call.outputs[1].data),
                                take(spare_length())};

    RadixJob job{};
    job.digit_bits = digit_bits_;
    job.tiles = static_cast<int32>(tiles_);
    job.length = sort_.length;
    job.groups = sort_.groups;
    job.labels = reinterpret_cast<const char*>(call.labels);
    job.label_stride = sort_.stride;
    job.counts = counts;
    job.cumulative_counts = cumulative;
    job.offsets = reinterpret_cast<int32*>(call.outputs[0].data);
    const auto start = [&](RadixJob::Step step, int64 blocks) {
      job.step = step;
      launch(kernel, {static_cast<int>(blocks), kMaxBlockThreads, warps_ * 4 << digit_bits_},
             std::as_bytes(std::span(&job, 1)), call.stream);
    };
    for (int left = digits_ - 1; left >= 0; --left, job.shift += digit_bits_) {
      job.moved_keys = reinterpret_cast<uint32*>(keys[left % 2]);
      job.moved_positions = positions[left % 2];
      start(RadixJob::Step::count, ceil_div<int64>(tiles_, warps_));
      const Destination sums{reinterpret_cast<std::byte*>(cumulative), {}, {}, {}, 4};
      scan_->run({.inputs = {reinterpret_cast<std::byte*>(counts)},
                  .outputs = {&sums, 1},
                  .stream = call.stream,
                  .workspace = {memory, scan_->workspace_bytes()}});
      start(RadixJob::Step::move, ceil_div<int64>(tiles_, warps_));
      job.keys = job.moved_keys;
      job.positions = job.moved_positions;
    }
    start(RadixJob::Step::find_offsets, sort_.groups / kMaxBlockThreads + 1);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return 2 * bytes_of(counting_.length) + bytes_of(sort_.length) + 2 * bytes_of(spare_length()) +
           (scan_ ? scan_->workspace_bytes() : 0);
  }

  [[nodiscard]] std::string describe() const override {
    return text("sort: positions by ", digits_, " digits of ", digit_bits_, " bits\n");
  }

 private:
  static std::size_t bytes_of(int64 words) {
    return static_cast<std::size_t>(round_up<int64>(4 * words, CallScratch::kAlignment));
  }

  [[nodiscard]] int64 spare_length() const { return digits_ > 1 ? sort_.length : 0; }

  // NOLINTNEXTLINE(modernize-use-nodiscard): planning only compiles it
  const Kernel& kernel_for(const void* labels) const {
    const auto size = static_cast<int>(size_of(sort_.dtype));
    const bool is_aligned = alignment_of(labels, alignment_of(sort_.stride, size)) == size;
    return load_kernel(sort_.device, sources_[is_aligned ? 1 : 0], "sort by label");
  }

  LabelSort sort_;
  int warps_;  // of a block
  int64 tiles_;
  int digits_ = 0;
  int digit_bits_ = 0;
  std::vector<std::string> sources_;  // for unaligned labels, and aligned ones
  Problem counting_;
  std::unique_ptr<Backend> scan_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const LabelSort& sort) {
  return std::make_unique<RadixSort>(sort);
}

}  // namespace axfold::detail::gpu
