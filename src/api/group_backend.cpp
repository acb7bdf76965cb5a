#include "api/group_backend.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "cpu/backend.hpp"
#include "cpu/segments/label_sort.hpp"
#include "gpu/backend.hpp"
#include "plan/checks.hpp"

namespace axfold::detail {
namespace {

class GroupBackend final : public Backend {
 public:
  GroupBackend(const Problem& reduction, const Groups& groups, const Call& likely)
      : segmented_(reduction) {
    const bool on_cpu = reduction.device == Device::cpu();
    LabelSort sort{reduction.device, groups.labels.dtype(), groups.labels.byte_strides()[0],
                   reduction.length, groups.count,          reduction.max_threads};
    // Gathering single numbers later would read a cache line for each.
    Operand& input = segmented_.inputs[0];
    if (reduction.outputs == 1 && reduction.inputs.size() == 1 && !input.is_index &&
        (on_cpu || size_of(input.dtype) <= 8)) {
      sort.element_bytes = static_cast<int64>(size_of(input.dtype));
      sort.element_stride = input.reduced.inner().stride;
      input = {input.dtype, {}, {}, {0, sort.length * sort.element_bytes}};
      input.reduced.append({sort.length, sort.element_bytes});
    }
    const int64 offset_bytes = 4 * (groups.count + 1);
    segmented_.segments = {
        DType::int32, 4, groups.count, {0, offset_bytes}, sort.element_bytes == 0};
    sorted_ = aligned(offset_bytes);
    rest_ = sorted_ + aligned(sort.length * (sort.element_bytes == 0 ? 4 : sort.element_bytes));
    sort_ = on_cpu ? cpu::make_backend(sort) : gpu::make_backend(sort);
    segments_ = on_cpu ? cpu::make_backend(segmented_) : gpu::make_backend(segmented_, likely);
  }

  void run(const Call& given) const override {
    std::size_t room = workspace_bytes();
    std::optional<Array> allocated;
    void* memory = given.workspace.data;
    if (memory == nullptr)
      memory = allocated.emplace(Dims{room}, DType::uint8, segmented_.device, given.stream)
                   .mutable_data();
    auto* const offsets = static_cast<std::byte*>(std::align(kAlignment, 0, memory, room));

    Call call = given;
    call.workspace = {offsets + rest_, room - rest_};
    const Destination sorted[] = {{offsets, {}, {}, {}}, {offsets + sorted_, {}, {}, {}}};
    call.outputs = sorted;
    sort_->run(call);

    call.outputs = given.outputs;
    call.offsets = offsets;
    const Segments& segments = segmented_.segments.value();
    if (segments.are_listed) {
      call.positions = reinterpret_cast<const int32*>(sorted[1].data);
    } else {
      call.inputs[0] = sorted[1].data;
    }
    if (const std::string_view needy = needing_elements(segmented_, call); !needy.empty())
      check_offsets(segments, offsets, segmented_.device, segmented_.length, needy, "group");
    segments_->run(call);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return kAlignment + rest_ + std::max(sort_->workspace_bytes(), segments_->workspace_bytes());
  }

  [[nodiscard]] std::string describe() const override {
    return text(sort_->describe(), segments_->describe(), "in all: ", workspace_bytes(),
                " bytes of workspace\n");
  }

 private:
  static constexpr std::size_t kAlignment = 64;

  static std::size_t aligned(int64 bytes) {
    return round_up(static_cast<std::size_t>(bytes), kAlignment);
  }

  Problem segmented_;
  // Where the workspace has these, after the offsets.
  std::size_t sorted_ = 0;
  std::size_t rest_ = 0;
  std::unique_ptr<Backend> sort_;
  std::unique_ptr<Backend> segments_;
};

}  // namespace

std::unique_ptr<Backend> make_group_backend(const Problem& reduction, const Groups& groups,
                                            const Call& likely) {
  return std::make_unique<GroupBackend>(reduction, groups, likely);
}

}  // namespace axfold::detail
