#include "cpu/axes/transposed_results.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/value.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {
namespace {

// The caches can hold the lines of a shorter sheet, however they are spaced. No vector is longer,
// so a table that is one vector wide divides a sheet.
constexpr int64 kShortestSheet = 16;
constexpr int64 kManyResults = 1 << 14;
constexpr int64 kShortSequenceBytes = 1024;
constexpr int64 kMaxCollectedBytes = 256 << 10;
constexpr int64 kLinesAhead = 8;

// The most bytes of one result, and those of all an output's results.
std::pair<int64, int64> result_bytes_of(const Problem& problem) {
  int64 widest = 1;
  int64 all = 0;
  for (const Fold& fold : problem.folds) {
    const auto size = static_cast<int64>(size_of(fold.result));
    widest = std::max(widest, size);
    all += size;
  }
  return {widest, all};
}

// Result j of sheet i goes from from + i * pitch + j * size to sheets[i] + offset + j *
// along.stride.
template <class Result>
void store_across(const std::byte* from, int64 pitch, std::span<std::byte* const> sheets,
                  int64 offset, Walk::Axis along) {
  for (int64 j = 0; j < along.size; ++j, from += sizeof(Result), offset += along.stride) {
    for (const std::byte* end : {sheets.front(), sheets.back()})
      __builtin_prefetch(displaced(end, offset + kLinesAhead * along.stride), 1);
    for (int64 i = 0; std::byte* const sheet : sheets)
      std::memcpy(sheet + offset, from + i++ * pitch, sizeof(Result));
  }
}

}  // namespace

// Of sequences so short that storing the results would show.
bool Schedule::has_many_transposed_results() const {
  return problem.sheet_outputs >= kShortestSheet && problem.outputs >= kManyResults &&
         problem.outputs * problem.length >= kSmallJob && !problem.gives_states && !kernels.join &&
         problem.length <= kShortSequenceBytes / element_bytes;
}

// Each then lies in one sheet, or has whole ones. A sheet, a band and a run of the kept axes are
// all products of the innermost sizes, so of any two, one divides the other.
void Schedule::align_strips_with_sheets() {
  const int64 sheet = problem.sheet_outputs;
  const auto [widest, all] = result_bytes_of(problem);
  const int64 width = std::min(strips.width, kMaxCollectedBytes / (kCacheLine / widest * all));
  const bool has_whole_tables = strip_unit != vector_lanes;
  if (strips.band > sheet && (!has_whole_tables || strip_unit < sheet)) {
    const bool may_change_unit = !has_whole_tables || arrangement == Arrangement::across;
    (sheet <= width && may_change_unit ? strip_unit : strips.band) = sheet;
  }
  set_strip_width(width);
}

void Schedule::choose_sheets_together() {
  const int64 sheet = problem.sheet_outputs;
  if (strips.band > sheet && strips.width % sheet != 0) return;
  const auto [widest, all] = result_bytes_of(problem);
  const int64 room = kMaxCollectedBytes / (std::min(strips.width, sheet) * all);
  sheets_together = round_up(std::clamp<int64>(room, 1, kCacheLine / widest),
                             std::max<int64>(strips.width / sheet, 1));
}

int64 Schedule::collected_pitch(std::size_t fold) const {
  const auto size = static_cast<int64>(size_of(problem.folds[fold].result));
  return odd_pitch(std::min(strips.width, problem.sheet_outputs) * size);
}

StripOrder::StripOrder(const Schedule& schedule, const Walk& results) {
  const Strips& strips = schedule.strips;
  const auto [size, stride] = results[0];
  if (schedule.sheets_together != 0) {
    const int64 sheet = schedule.problem.sheet_outputs;
    rows_ = std::min(strips.count, schedule.problem.outputs / sheet);
    together_ = schedule.sheets_together / std::max<int64>(strips.width / sheet, 1);
  } else if (results.rank() > 1 && stride != 0 && std::abs(stride) < kCacheLine &&
             strips.count % size == 0) {
    rows_ = size;
    together_ = kCacheLine / std::abs(stride);
  }
  per_row_ = strips.count / rows_;
}

int64 StripOrder::operator[](int64 index) const {
  if (rows_ == 1) return index;
  const int64 first = index / (together_ * per_row_) * together_;
  const int64 rows = std::min(together_, rows_ - first);
  const int64 within = index - first * per_row_;
  return (first + within % rows) * per_row_ + within / rows;
}

int64 StripOrder::sharing(int64 index) const {
  const int64 row = (*this)[index] / per_row_;
  return std::min(together_ - row % together_, rows_ - row);
}

TransposedResults::TransposedResults(const Schedule& schedule, const Call& call, std::byte* scratch)
    : schedule_(schedule), given_(call), scratch_(scratch), collecting_(call) {
  std::ranges::copy(call.outputs, destinations_.begin());
  collecting_.outputs = std::span(destinations_).first(call.outputs.size());
  const Problem& problem = schedule.problem;
  for (std::size_t fold = 0; fold < given_.outputs.size(); ++fold) {
    Walk& walk = destinations_[fold].walk = {};
    walk.append({problem.outputs / problem.sheet_outputs, schedule.collected_pitch(fold)});
    walk.append({problem.sheet_outputs, static_cast<int64>(size_of(problem.folds[fold].result))});
  }
}

void TransposedResults::expect(Strip first, Strip last) {
  const int64 sheet = schedule_.problem.sheet_outputs;
  sheets_ = {first.first / sheet, ceil_div(last.first + last.count, sheet) - first.first / sheet};
  within_ = {first.first % sheet, std::min(first.count, sheet)};
  for (std::size_t fold = 0; fold < given_.outputs.size(); ++fold) {
    Destination& destination = destinations_[fold];
    destination.data = const_cast<std::byte*>(displaced(
        scratch_ + schedule_.kernels.folds[fold].collected, -destination.walk.offset(first.first)));
  }
}

void TransposedResults::store() const {
  for (std::size_t fold = 0; fold < given_.outputs.size(); ++fold) {
    const Destination& to = given_.outputs[fold];
    const DType dtype = schedule_.problem.folds[fold].result;
    const auto size = static_cast<int64>(size_of(dtype));
    const int64 pitch = schedule_.collected_pitch(fold);
    const auto store_run = visit_dtype(dtype, []<class T>(std::type_identity<T>) {
      return &store_across<std::array<std::byte, sizeof(T)>>;
    });
    std::array<std::byte*, kCacheLine> sheets{};
    for (int64 first = 0, count = 0; first < sheets_.count; first += count) {
      count = std::min(sheets_.count - first, kCacheLine / size);
      for (int64 i = 0; i < count; ++i) {
        sheets[static_cast<std::size_t>(i)] =
            to.data + to.walk.offset((sheets_.first + first + i) * schedule_.problem.sheet_outputs);
      }
      const std::byte* from = scratch_ + schedule_.kernels.folds[fold].collected + first * pitch;
      for (int64 done = 0, run = 0; done < within_.count; done += run) {
        run = std::min(within_.count - done, run_from(to.walk, within_.first + done));
        store_run(from + done * size, pitch, {sheets.data(), static_cast<std::size_t>(count)},
                  to.walk.offset(within_.first + done), {run, to.walk.inner().stride});
      }
    }
  }
}

}  // namespace axfold::detail::cpu
