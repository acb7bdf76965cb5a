# The benchmark's native parts. They land beside the Python package, where it looks for them, and
# are built for this machine without the project's floating-point flags, as their users would.
find_package(Threads REQUIRED)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)

function(axfold_add_cpu_bench name)
  add_library(axfold_bench_${name} MODULE native/${name}.cpp)
  target_compile_features(axfold_bench_${name} PRIVATE cxx_std_20)
  target_compile_options(axfold_bench_${name} PRIVATE -O3 -march=native -Wall -Wextra)
  target_link_libraries(axfold_bench_${name} PRIVATE Threads::Threads ${ARGN})
endfunction()

axfold_add_cpu_bench(ceiling)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  axfold_add_cpu_bench(instructions)
  target_compile_options(axfold_bench_instructions PRIVATE -mavx2)
endif()

add_executable(axfold_bench_calls native/calls.cpp)
target_compile_options(axfold_bench_calls PRIVATE -Wall -Wextra)
target_link_libraries(axfold_bench_calls PRIVATE axfold::axfold Threads::Threads)

# It sets the library's own tuning, so it is built as a part of it.
add_executable(axfold_tune native/tune.cpp)
target_link_libraries(axfold_tune PRIVATE axfold_core)
target_compile_options(axfold_tune PRIVATE -O1)

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  axfold_add_cpu_bench(eigen Eigen3::Eigen)

  add_executable(axfold_bench_custom_reducer native/custom_reducer.cpp)
  target_compile_options(axfold_bench_custom_reducer PRIVATE -O3 -march=native -Wall -Wextra)
  target_link_libraries(axfold_bench_custom_reducer PRIVATE
    axfold::axfold Eigen3::Eigen Threads::Threads)
  foreach(target axfold_bench_eigen axfold_bench_custom_reducer)  # g++ 12's own AVX-512 header warns
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endforeach()
  if(AXFOLD_BENCH_FOR_TESTS)  # slow to compile, no test runs them, and clang-tidy parses them
    set_target_properties(axfold_bench_eigen axfold_bench_custom_reducer PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
else()
  message(STATUS "Eigen was not found, so the benchmark leaves it out")
endif()

# CUB is built for the card at hand. Without one, name a card in CMAKE_CUDA_ARCHITECTURES.
include(${PROJECT_SOURCE_DIR}/cmake/Card.cmake)
if(CMAKE_CUDA_ARCHITECTURES)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_library(axfold_bench_cub MODULE native/cub.cu)
  target_compile_features(axfold_bench_cub PRIVATE cuda_std_17)
else()
  message(STATUS "No GPU or no nvcc was found, so the benchmark leaves CUB out")
endif()

if(TARGET axfold_nvcc_flags)
  add_executable(axfold_bench_custom_functor native/custom_functor.cu)
  target_link_libraries(axfold_bench_custom_functor PRIVATE axfold_nvcc_flags)
  add_executable(axfold_bench_plan_against_cub native/plan_against_cub.cu)
  target_link_libraries(axfold_bench_plan_against_cub PRIVATE axfold::axfold axfold_nvcc_flags)
  add_executable(axfold_bench_segments_against_cub native/segments_against_cub.cu)
  target_link_libraries(axfold_bench_segments_against_cub PRIVATE axfold::axfold axfold_nvcc_flags)
  add_executable(axfold_bench_scan_against_cub native/scan_against_cub.cu)
  target_link_libraries(axfold_bench_scan_against_cub PRIVATE axfold::axfold axfold_nvcc_flags)
  add_executable(axfold_bench_interface_against_cub native/interface_against_cub.cu)
  target_link_libraries(axfold_bench_interface_against_cub PRIVATE axfold_nvcc_flags)
  if(AXFOLD_NO_CARD)  # slow to compile, and they could not run
    set_target_properties(axfold_bench_cub axfold_bench_custom_functor axfold_bench_plan_against_cub
      axfold_bench_segments_against_cub axfold_bench_scan_against_cub axfold_bench_interface_against_cub
      PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()
