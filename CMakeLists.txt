cmake_minimum_required(VERSION 3.24)
project(axfold VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Reductions over any axes, with the same bits everywhere")

option(AXFOLD_BUILD_TESTS "Build the tests" OFF)
option(AXFOLD_BUILD_EXAMPLES "Build the examples" OFF)
option(AXFOLD_BUILD_BENCH "Build the benchmark's native parts" OFF)
option(AXFOLD_BUILD_PYTHON "Build the Python extension" OFF)
option(AXFOLD_AVX512 "On x86-64, build the AVX-512 code" ON)
option(AXFOLD_BUILD_CUDA "Also build the tests, examples and benchmarks that need nvcc" OFF)
option(AXFOLD_MPI "Give the target axfold::mpi, which needs an MPI; the tests always look" OFF)
option(AXFOLD_INSTALL "Install the C++ library" ${PROJECT_IS_TOP_LEVEL})
option(AXFOLD_UNITY_BUILD "Compile each folder as one: a shorter build, and longer rebuilds" ON)
option(AXFOLD_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
option(AXFOLD_QUICK_BUILD "In a Debug build, give up speed for compile time" OFF)
mark_as_advanced(AXFOLD_QUICK_BUILD)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# A parent project that names no build type would otherwise get an unoptimised library.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

# What everything built in this project compiles with. The floating-point flags come after the
# user's own, because the bits of every result depend on them.
add_library(axfold_flags INTERFACE)
target_compile_features(axfold_flags INTERFACE cxx_std_20)
target_compile_options(axfold_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-fno-math-errno;-Wall;-Wextra>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${AXFOLD_WARNINGS_AS_ERRORS}>>:-Werror>")
# With the sanitizers' checks in the code, g++ warns of paths that cannot be taken.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(axfold_flags INTERFACE -Wno-maybe-uninitialized)
endif()
# The driver is called through opaque handles, and this check would keep copies of inlined functions
# that hold one instruction set's code.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=.*undefined" AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  target_compile_options(axfold_flags INTERFACE -fno-sanitize=function)
endif()

if(AXFOLD_BUILD_TESTS)
  enable_testing()
endif()

if(AXFOLD_BUILD_CUDA)
  include(cmake/Nvcc.cmake)
endif()

include(cmake/Unity.cmake)
add_subdirectory(src)
if(AXFOLD_MPI OR (AXFOLD_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING))
  include(cmake/Mpi.cmake)
  if(AXFOLD_MPI AND NOT MPI_CXX_FOUND)
    message(FATAL_ERROR "AXFOLD_MPI is on, but no MPI was found; install one, such as libopenmpi-dev")
  endif()
endif()
if(AXFOLD_QUICK_BUILD)
  include(cmake/QuickBuild.cmake)
endif()

# A wheel holds the Python extension alone, which has the library inside it.
if(AXFOLD_INSTALL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(AXFOLD_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(AXFOLD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(AXFOLD_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(AXFOLD_BUILD_TESTS)
  add_subdirectory(tests)
  if(AXFOLD_INSTALL AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/install)
  endif()
endif()
