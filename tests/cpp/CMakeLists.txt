# One suite for every device, through the public interface. Its environment picks the device:
#
#   AXFOLD_TEST_DEVICE   cpu (the default), emulator or gpu
#   AXFOLD_TEST_SEED     a number that picks other random cases and data
#
# Suites named Host* use no device and run once. Slow* need about 7 GB of memory, and run only on
# request: ctest -C slow -L slow.

# The reference and its data take most of any run and call little of the library, so they are always
# optimised and never instrumented.
add_library(axfold_test_reference STATIC
  support/data.cpp
  support/formulas.cpp
  support/numbers.cpp
  support/reference.cpp
  support/tensor.cpp)
target_include_directories(axfold_test_reference PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(axfold_test_reference PUBLIC axfold::axfold axfold_flags)
# Vectorised, pairs of numbers are loaded whole just after being stored in halves, which stalls.
target_compile_options(axfold_test_reference PRIVATE -O2 -fno-tree-vectorize -fno-sanitize=all)

add_library(axfold_test_support OBJECT support/check.cpp support/device.cpp)
target_link_libraries(axfold_test_support PUBLIC axfold_test_reference GTest::gtest)
target_compile_options(axfold_test_support PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(axfold_tests
  errors_test.cpp
  exp_log_test.cpp
  floats_test.cpp
  functions_test.cpp
  geometry_test.cpp
  golden_test.cpp
  groups_test.cpp
  kernels_test.cpp
  map_test.cpp
  matrix_test.cpp
  pitfalls_test.cpp
  plan_test.cpp
  products_test.cpp
  random_test.cpp
  rows_test.cpp
  scans_test.cpp
  segments_test.cpp
  semantics_test.cpp
  slow_test.cpp
  types_test.cpp)
target_link_libraries(axfold_tests PRIVATE axfold_test_support)
# The time goes in the library and in support/; optimising these would only slow the build.
target_compile_options(axfold_tests PRIVATE -O0)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  set_source_files_properties(slow_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()
axfold_compile_as_one(axfold_test_reference axfold_test_support axfold_tests)

# The golden hashes alone, for ./dev qemu aarch64.
add_executable(axfold_golden_tests EXCLUDE_FROM_ALL functions_test.cpp golden_test.cpp rows_test.cpp
  groups_test.cpp products_test.cpp scans_test.cpp)
target_link_libraries(axfold_golden_tests PRIVATE axfold_test_support)
target_compile_options(axfold_golden_tests PRIVATE -O0)
axfold_compile_as_one(axfold_golden_tests)

# Registers cpp.<name>, or cpp.<name>.<shard> for each of several shards.
function(axfold_add_run name)
  cmake_parse_arguments(run "" "FILTER;SHARDS;LABEL" "ENVIRONMENT;CONFIGURATIONS" ${ARGN})
  if(NOT run_FILTER)
    set(run_FILTER "-Host*:Slow*")
  endif()
  if(NOT run_SHARDS)
    set(run_SHARDS 1)
  endif()
  foreach(shard RANGE 1 ${run_SHARDS})
    set(test cpp.${name})
    if(run_SHARDS GREATER 1)
      string(APPEND test .${shard})
    endif()
    math(EXPR index "${shard} - 1")
    add_test(NAME ${test} CONFIGURATIONS ${run_CONFIGURATIONS}
             COMMAND axfold_tests --gtest_filter=${run_FILTER})
    set_tests_properties(${test} PROPERTIES LABELS ${run_LABEL} SKIP_RETURN_CODE 77)
    set_property(TEST ${test} PROPERTY ENVIRONMENT
      ${run_ENVIRONMENT} GTEST_TOTAL_SHARDS=${run_SHARDS} GTEST_SHARD_INDEX=${index})
  endforeach()
endfunction()

# Many small blocks, narrow merges and compiled lengths are paths that otherwise only large inputs take.
set(retuned
    AXFOLD_GPU_TUNING=threads=64,fill_blocks=16,slab.bytes=4096,merge_bytes=256,small_elements=0)

if(TARGET axfold_emulator)
  add_dependencies(axfold_tests axfold_emulator)
  # Each width has time for a sample of the kernels, and takes another.
  set(widths 32 64)
  set(vendors CUDA HIP)
  set(seeds 0 1)
  foreach(width vendor seed IN ZIP_LISTS widths vendors seeds)
    axfold_emulator_environment(emulator ${width} ${vendor})
    list(APPEND emulator AXFOLD_TEST_DEVICE=emulator AXFOLD_TEST_SEED=${seed})
    axfold_add_run(emulator${width} LABEL emulator SHARDS 4 ENVIRONMENT ${emulator})
    axfold_add_run(emulator${width}.retuned LABEL emulator FILTER TileEdges*
                   ENVIRONMENT ${emulator} ${retuned})
  endforeach()
  axfold_emulator_environment(emulator 32 HIP)
  axfold_add_run(emulator32.hip LABEL emulator FILTER Golden*
                 ENVIRONMENT ${emulator} AXFOLD_TEST_DEVICE=emulator)
endif()

axfold_add_run(gpu LABEL gpu SHARDS 16 ENVIRONMENT AXFOLD_TEST_DEVICE=gpu)
axfold_add_run(gpu.retuned LABEL gpu SHARDS 8 FILTER TileEdges*
               ENVIRONMENT AXFOLD_TEST_DEVICE=gpu ${retuned})

set(cpu AXFOLD_TEST_DEVICE=cpu AXFOLD_NUM_THREADS=7 AXFOLD_TEST_THREAD_ELEMENTS=131072)
get_target_property(cpu_targets axfold_core AXFOLD_CPU_TARGETS)
foreach(target IN LISTS cpu_targets)
  axfold_add_run(${target} LABEL cpu SHARDS 2 ENVIRONMENT ${cpu} AXFOLD_CPU_TARGET=${target})
endforeach()
# Threads on small inputs cut segments that would otherwise have to be huge.
axfold_add_run(segments LABEL cpu FILTER Segment*:Group* ENVIRONMENT AXFOLD_TEST_DEVICE=cpu
               AXFOLD_NUM_THREADS=3 AXFOLD_TEST_THREAD_ELEMENTS=64 AXFOLD_TEST_SEED=1)
# The row operations' steps, on the small inputs that fused kernels otherwise take.
axfold_add_run(row_steps LABEL cpu FILTER RowOperations.Have*:GoldenRows* ENVIRONMENT ${cpu} AXFOLD_TEST_ROW_STEPS=1)
# That scan has millions of elements and no vectors, and would take the sanitizers half a minute.
axfold_add_run(host LABEL cpu FILTER Host*-HostScans.OfALong* ENVIRONMENT ${cpu})
axfold_add_run(long_scan LABEL cpu FILTER HostScans.OfALong* ENVIRONMENT ${cpu})

foreach(device cpu gpu)
  axfold_add_run(slow.${device} LABEL slow FILTER Slow* CONFIGURATIONS slow
                 ENVIRONMENT AXFOLD_TEST_DEVICE=${device})
endforeach()
