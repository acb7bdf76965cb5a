#include "gpu/tuning.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace axfold::detail::gpu {
namespace {

template <auto... kPath>
int& field(Tuning& tuning) {
  return (tuning.*....*kPath);
}

constexpr std::array kKnobs{
    Knob{"threads", field<&Tuning::threads>, 64, kMaxBlockThreads, true},
    Knob{"fill_blocks", field<&Tuning::fill_blocks>, 1, 1024, false},
    Knob{"merge_bytes", field<&Tuning::merge_bytes>, 16, 32768, false},
    Knob{"small_elements", field<&Tuning::small_elements>, 0, 1 << 20, false},
    Knob{"rows.loads", field<&Tuning::rows, &RowTuning::loads>, 1, 16, true},
    Knob{"rows.resident", field<&Tuning::rows, &RowTuning::resident>, 1, 8, false},
    Knob{"rows.persistent", field<&Tuning::rows, &RowTuning::persistent>, 0, 1, false},
    Knob{"rows.nodes", field<&Tuning::rows, &RowTuning::nodes>, 1, 256, true},
    Knob{"rows.adjacent", field<&Tuning::rows, &RowTuning::adjacent>, 1, 4, true},
    Knob{"columns.loads", field<&Tuning::columns, &ColumnTuning::loads>, 2, 16, true},
    Knob{"columns.resident", field<&Tuning::columns, &ColumnTuning::resident>, 1, 4, false},
    Knob{"columns.persistent", field<&Tuning::columns, &ColumnTuning::persistent>, 0, 1, false},
    Knob{"columns.node", field<&Tuning::columns, &ColumnTuning::node>, 2, 1024, true},
    Knob{"columns.width", field<&Tuning::columns, &ColumnTuning::width>, 1, kMaxBlockThreads, true},
    Knob{"columns.state_bytes", field<&Tuning::columns, &ColumnTuning::state_bytes>, 4, 128, false},
    Knob{"columns.stack_bytes", field<&Tuning::columns, &ColumnTuning::stack_bytes>, 4, 512, false},
    Knob{"slab.loads", field<&Tuning::slab, &SlabTuning::loads>, 1, 16, true},
    Knob{"slab.resident", field<&Tuning::slab, &SlabTuning::resident>, 1, 8, false},
    Knob{"slab.persistent", field<&Tuning::slab, &SlabTuning::persistent>, 0, 1, false},
    Knob{"slab.bytes", field<&Tuning::slab, &SlabTuning::bytes>, 4096, 45056, false},
    Knob{"slab.nodes", field<&Tuning::slab, &SlabTuning::nodes>, 32, 1024, false},
    Knob{"slab.threads", field<&Tuning::slab, &SlabTuning::threads>, 32, kMaxBlockThreads, false},
    Knob{"slab.rounds", field<&Tuning::slab, &SlabTuning::rounds>, 1, 64, false},
    Knob{"slab.node_bytes", field<&Tuning::slab, &SlabTuning::node_bytes>, 0, 16384, false},
    Knob{"slab.window_bytes", field<&Tuning::slab, &SlabTuning::window_bytes>, 64, 4096, false},
    Knob{"slab.row_bytes", field<&Tuning::slab, &SlabTuning::row_bytes>, 0, 32768, false},
    Knob{"slab.ragged_row_bytes", field<&Tuning::slab, &SlabTuning::ragged_row_bytes>, 0, 32768,
         false},
    Knob{"slab.run_bytes", field<&Tuning::slab, &SlabTuning::run_bytes>, 0, 4096, false},
    Knob{"slab.line_bytes", field<&Tuning::slab, &SlabTuning::line_bytes>, 0, 1 << 30, false},
    Knob{"slab.bulky_length", field<&Tuning::slab, &SlabTuning::bulky_length>, 0, 1 << 30, false},
    Knob{"transposed.loads", field<&Tuning::transposed, &TransposedTuning::loads>, 16, 32, true},
    Knob{"transposed.resident", field<&Tuning::transposed, &TransposedTuning::resident>, 1, 8,
         false},
    Knob{"transposed.nodes", field<&Tuning::transposed, &TransposedTuning::nodes>, 2, 1024, false},
    Knob{"transposed.depth", field<&Tuning::transposed, &TransposedTuning::depth>, 1, 4, false},
    Knob{"transposed.few_lines", field<&Tuning::transposed, &TransposedTuning::few_lines>, 0, 64,
         false},
    Knob{"map.short_bytes", field<&Tuning::map, &MapTuning::short_bytes>, 16, 64, true},
    Knob{"map.bytes", field<&Tuning::map, &MapTuning::bytes>, 16, 128, true},
    Knob{"map.cluster_elements", field<&Tuning::map, &MapTuning::cluster_elements>, 16, 64, true},
    Knob{"map.lead", field<&Tuning::map, &MapTuning::lead>, 0, 65536, false},
    Knob{"map.warps", field<&Tuning::map, &MapTuning::warps>, 1, 16, true},
    Knob{"map.column_bytes", field<&Tuning::map, &MapTuning::column_bytes>, 16, 128, true},
};

void apply(std::string_view setting, Tuning& tuning) {
  const std::string_view name = setting.substr(0, setting.find('='));
  const auto* knob = std::ranges::find(kKnobs, name, &Knob::name);
  if (knob == kKnobs.end() || name.size() == setting.size()) {
    std::string names;
    for (const Knob& known : kKnobs) names += text(' ', known.name);
    fail(Error::Kind::value, "AXFOLD_GPU_TUNING has \"", setting,
         "\"; expected name=number for one of", names);
  }
  int number = 0;
  const char* end = setting.data() + setting.size();
  const auto parsed = std::from_chars(setting.data() + name.size() + 1, end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number < knob->lowest ||
      number > knob->highest ||
      (knob->power_of_two && !std::has_single_bit(static_cast<unsigned>(number)))) {
    fail(Error::Kind::value, "AXFOLD_GPU_TUNING has \"", setting, "\"; expected a ",
         knob->power_of_two ? "power of two" : "number", " from ", knob->lowest, " to ",
         knob->highest);
  }
  knob->field(tuning) = number;
}

}  // namespace

std::span<const Knob> knobs() { return kKnobs; }

Tuning with_overrides(Tuning tuning) {
  const std::string variable = environment("AXFOLD_GPU_TUNING");
  for (std::string_view list = variable; !list.empty();) {
    const std::string_view setting = list.substr(0, list.find(','));
    apply(setting, tuning);
    list.remove_prefix(std::min(list.size(), setting.size() + 1));
  }
  return tuning;
}

}  // namespace axfold::detail::gpu
