# libFuzzer's targets, in the sanitize preset. As tests they take a fixed number of inputs, unguided
# by the library; ./dev fuzz guides them, for as long as it is told.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang OR NOT CMAKE_CXX_FLAGS MATCHES "sanitize=address")
  return()
endif()

option(AXFOLD_FUZZ_COVERAGE "Let the planner's and the format's branches guide the fuzzers" OFF)
mark_as_advanced(AXFOLD_FUZZ_COVERAGE)
if(AXFOLD_FUZZ_COVERAGE)
  set(patterns api/plan api/reduction api/view base/extent chunks/* plan/* cpu/axes/arrangement
               cpu/axes/schedule cpu/segments/division)
  list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
  file(GLOB guiding ${patterns})
  set_property(SOURCE ${guiding} TARGET_DIRECTORY axfold_core APPEND PROPERTY
               COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endif()

function(axfold_add_fuzzer name runs)
  set(target axfold_${name}_fuzzer)
  add_executable(${target} ${name}_fuzzer.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE axfold_test_reference)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz.${name} COMMAND ${target} -seed=1 -runs=${runs} -max_len=512 -len_control=0)
  set_tests_properties(fuzz.${name} PROPERTIES LABELS cpu)
endfunction()

axfold_add_fuzzer(planner 3000)
axfold_add_fuzzer(format 5000)
