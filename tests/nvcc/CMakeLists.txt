add_library(axfold_nvcc_main OBJECT main.cpp)
target_link_libraries(axfold_nvcc_main PUBLIC axfold_nvcc_flags GTest::gtest)
target_include_directories(axfold_nvcc_main SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

# The host's side is not worth the time that optimising it takes. Kernels are optimised regardless.
set(CMAKE_CUDA_FLAGS_RELEASE "")

function(axfold_add_nvcc_test name)
  add_executable(axfold_nvcc_${name}_test ${name}_test.cu)
  target_link_libraries(axfold_nvcc_${name}_test PRIVATE axfold_nvcc_main ${ARGN})
  add_test(NAME nvcc.${name} COMMAND axfold_nvcc_${name}_test)
  set_tests_properties(nvcc.${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endfunction()

# These three link no part of axfold.
axfold_add_nvcc_test(cub)
axfold_add_nvcc_test(segments)
target_sources(axfold_nvcc_segments_test PRIVATE per_thread_test.cu)
set_source_files_properties(per_thread_test.cu PROPERTIES COMPILE_OPTIONS --default-stream=per-thread)
axfold_add_nvcc_test(order)
set_target_properties(axfold_nvcc_order_test PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_compile_options(axfold_nvcc_order_test PRIVATE --use_fast_math)

axfold_add_nvcc_test(fold axfold::axfold)
target_compile_options(axfold_nvcc_fold_test PRIVATE --extended-lambda)

add_executable(axfold_nvcc_reducers reducers_example.cu)
target_link_libraries(axfold_nvcc_reducers PRIVATE axfold::axfold axfold_nvcc_flags)
target_compile_options(axfold_nvcc_reducers PRIVATE --fmad=false)
add_test(NAME nvcc.example COMMAND axfold_nvcc_reducers)
set_tests_properties(nvcc.example PROPERTIES LABELS "cpu;gpu")

# What the host decides is checked without a GPU.
foreach(name order fold)
  add_test(NAME nvcc.${name}.host COMMAND axfold_nvcc_${name}_test --gtest_filter=Host.*)
  set_tests_properties(nvcc.${name}.host PROPERTIES LABELS cpu)
endforeach()

add_test(NAME nvcc.host_only COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -ptx -x cu
  -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/host_only.txt)
set(refused "[(0-9)]+: error: calling a __host__ function")
set_tests_properties(nvcc.host_only PROPERTIES LABELS cpu PASS_REGULAR_EXPRESSION
  "access.hpp${refused}.*adapted.hpp${refused};adapted.hpp${refused}.*access.hpp${refused}")

add_test(NAME nvcc.turing COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -cubin -arch=sm_75
  -Werror all-warnings -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/turing.cu)
set_tests_properties(nvcc.turing PROPERTIES LABELS cpu)
