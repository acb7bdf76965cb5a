# For the unoptimised builds that are made to be tested once: under a sanitizer, or under qemu.

# Forced inlining triples the time that unoptimised templates take to compile.
target_compile_definitions(axfold_flags INTERFACE always_inline=unused)

# The leaves run long enough to repay optimising, and only inlining keeps their instructions out of
# functions that the linker shares with other targets. The reducers need no forcing, which would
# take half as long again: their functions are named after the target's vectors.
set(is_reducers "$<STREQUAL:$<TARGET_PROPERTY:SOURCES>,simd/reducers.cpp>")
get_target_property(cpu_targets axfold_core AXFOLD_CPU_TARGETS)
foreach(name IN LISTS cpu_targets)
  target_compile_options(axfold_simd_${name} INTERFACE
    -O1 $<IF:${is_reducers},-Wno-pass-failed,-Ualways_inline>)
endforeach()

target_precompile_headers(axfold_core PRIVATE
  <algorithm> <array> <atomic> <cmath> <complex> <filesystem> <fstream> <functional> <map> <memory>
  <mutex> <optional> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector>
  ${PROJECT_SOURCE_DIR}/include/axfold/axfold.hpp)
