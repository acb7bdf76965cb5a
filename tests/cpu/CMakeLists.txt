add_executable(axfold_cpu_tests
  crossing_test.cpp
  expressions_test.cpp
  layouts_test.cpp
  pack_test.cpp
  paths_test.cpp
  plain_fold.cpp
  pool_test.cpp
  primitives_test.cpp
  processors_test.cpp
  resources_test.cpp
  rewriting_test.cpp
  schedule_test.cpp
  tiles_test.cpp)
target_link_libraries(axfold_cpu_tests PRIVATE axfold_core GTest::gtest_main)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread" OR CMAKE_CROSSCOMPILING)
  target_compile_definitions(axfold_cpu_tests PRIVATE AXFOLD_CHILD_CANNOT_START_THREADS)
endif()
target_compile_options(axfold_cpu_tests PRIVATE -O0)  # they take longer to build than to run
# This reference is the exception. What it calls is instrumented in the library's scalar leaves.
set_source_files_properties(plain_fold.cpp PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")
axfold_compile_as_one(axfold_cpu_tests)

get_target_property(cpu_targets axfold_core AXFOLD_CPU_TARGETS)
foreach(name IN LISTS cpu_targets)
  add_library(axfold_lanewise_${name} OBJECT lanewise.cpp)
  target_link_libraries(axfold_lanewise_${name} PRIVATE axfold_simd_${name})
  target_link_libraries(axfold_cpu_tests PRIVATE axfold_lanewise_${name})

  if(name MATCHES avx)
    get_target_property(objects axfold_simd_${name} AXFOLD_OBJECTS)
    add_test(NAME Cpu/Symbols.StayWithTheirTarget/${name}
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DTARGET_NAME=${name} "-DOBJECTS=${objects}"
              -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
  endif()
endforeach()

gtest_discover_tests(axfold_cpu_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# The pool's tests without the rest of the library, for ./dev sanitize --pool.
if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  add_executable(axfold_pool_tests EXCLUDE_FROM_ALL
    pool_test.cpp
    ${PROJECT_SOURCE_DIR}/src/cpu/tasks/pool.cpp
    ${PROJECT_SOURCE_DIR}/src/cpu/tasks/processors.cpp)
  target_link_libraries(axfold_pool_tests PRIVATE axfold_internal GTest::gtest_main)
  target_compile_definitions(axfold_pool_tests PRIVATE AXFOLD_CHILD_CANNOT_START_THREADS)
  add_test(NAME pool CONFIGURATIONS pool COMMAND axfold_pool_tests --gtest_repeat=10)
endif()
