# Enables CUDA where nvcc exists, for the project's own tests, examples and benchmarks. The library
# does not need it.

# nvcc would not pass on a sanitizer's flags, nor find a cross compiler.
if(CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()
find_program(CMAKE_CUDA_COMPILER nvcc
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner ERROR_QUIET)
if(NOT banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 13)
  message(STATUS "No nvcc of CUDA 13 or later was found, so what it compiles is left out")
  unset(CMAKE_CUDA_COMPILER CACHE)
  return()
endif()

# One architecture: the card at hand, else Hopper.
include(${PROJECT_SOURCE_DIR}/cmake/Card.cmake)
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 90-real)
  set(AXFOLD_NO_CARD ON)
endif()
enable_language(CUDA)

add_library(axfold_nvcc_flags INTERFACE)
target_link_libraries(axfold_nvcc_flags INTERFACE axfold_flags)
target_include_directories(axfold_nvcc_flags INTERFACE ${PROJECT_SOURCE_DIR}/include)
# The standard is a flag because CMake knows it for nvcc only from 3.25.2 on.
target_compile_options(axfold_nvcc_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;-Xcompiler=-ffp-contract=off,-Wall,-Wextra>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${AXFOLD_WARNINGS_AS_ERRORS}>>:-Werror=all-warnings>")
