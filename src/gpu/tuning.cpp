#include "gpu/tuning.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "base/environment.hpp"
#include "base/fail.hpp"

namespace axfold::detail::gpu {
namespace {

struct Knob {
  std::string_view name;
  int Tuning::* field;
  int lowest;
  int highest;
  bool power_of_two;
};

constexpr std::array kKnobs{
    Knob{"threads", &Tuning::threads, 64, kMostThreads, true},
    Knob{"resident_blocks", &Tuning::resident_blocks, 1, 8, false},
    Knob{"column_resident_blocks", &Tuning::column_resident_blocks, 1, 8, false},
    Knob{"column_state_bytes", &Tuning::column_state_bytes, 4, 128, false},
    Knob{"column_stack_bytes", &Tuning::column_stack_bytes, 4, 512, false},
    Knob{"merge_bytes", &Tuning::merge_bytes, 16, 32768, false},
    Knob{"fill_blocks", &Tuning::fill_blocks, 1, 1024, false},
    Knob{"row_loads", &Tuning::row_loads, 1, 16, true},
    Knob{"column_loads", &Tuning::column_loads, 2, 16, true},
    Knob{"slab_loads", &Tuning::slab_loads, 1, 16, true},
    Knob{"row_nodes", &Tuning::row_nodes, 1, 256, true},
    Knob{"column_node", &Tuning::column_node, 2, 1024, true},
    Knob{"column_width", &Tuning::column_width, 1, kMostThreads, true},
    Knob{"line_loads", &Tuning::line_loads, 16, 32, true},
    Knob{"line_nodes", &Tuning::line_nodes, 2, 1024, false},
    Knob{"line_threads", &Tuning::line_threads, 1, 65536, false},
    Knob{"line_resident_blocks", &Tuning::line_resident_blocks, 1, 8, false},
    Knob{"slab_bytes", &Tuning::slab_bytes, 4096, 32768, false},
    Knob{"slab_row_bytes", &Tuning::slab_row_bytes, 0, 32768, false},
    Knob{"slab_run_bytes", &Tuning::slab_run_bytes, 0, 256, false},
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
  tuning.*knob->field = number;
}

}  // namespace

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
