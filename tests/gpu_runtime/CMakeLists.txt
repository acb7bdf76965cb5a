add_compile_options(-O0)  # these take longer to build than to run

set(real_nvrtc "")
if(AXFOLD_REAL_NVRTC)
  file(REAL_PATH ${AXFOLD_REAL_NVRTC} real_nvrtc)
endif()

# What needs no device.
add_executable(axfold_gpu_host_test chooser_test.cpp disk_cache_test.cpp)
target_link_libraries(axfold_gpu_host_test PRIVATE axfold_core GTest::gtest_main)
if(real_nvrtc)
  target_sources(axfold_gpu_host_test PRIVATE nvrtc_test.cpp)
  target_compile_definitions(axfold_gpu_host_test PRIVATE AXFOLD_REAL_NVRTC="${real_nvrtc}")
endif()
find_path(AXFOLD_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(EXISTS ${AXFOLD_CUDA_INCLUDE_DIR}/cuda.h)
  target_sources(axfold_gpu_host_test PRIVATE abi_test.cpp)
  target_include_directories(axfold_gpu_host_test SYSTEM PRIVATE ${AXFOLD_CUDA_INCLUDE_DIR})
else()
  message(STATUS "No CUDA headers found: the library's declarations will not be compared with them")
endif()
axfold_compile_as_one(axfold_gpu_host_test)
add_test(NAME gpu_runtime.host COMMAND axfold_gpu_host_test)

add_library(axfold_device_main OBJECT device_main.cpp)
target_link_libraries(axfold_device_main PUBLIC axfold_internal GTest::gtest)

add_executable(axfold_gpu_probe probe.cpp)
target_link_libraries(axfold_gpu_probe PRIVATE axfold_core)

add_executable(axfold_gpu_runtime_test
  runtime_test.cpp by_key_test.cpp chunks_test.cpp first_calls_test.cpp process_test.cpp
  segments_test.cpp steps_test.cpp)
target_link_libraries(axfold_gpu_runtime_test PRIVATE axfold_core axfold_device_main)
target_compile_definitions(axfold_gpu_runtime_test PRIVATE
  AXFOLD_PROBE="$<TARGET_FILE:axfold_gpu_probe>")
add_dependencies(axfold_gpu_runtime_test axfold_gpu_probe)
axfold_compile_as_one(axfold_gpu_runtime_test)

add_executable(axfold_gpu_streams_test streams_test.cpp)
target_link_libraries(axfold_gpu_streams_test PRIVATE axfold::axfold axfold_device_main)

function(axfold_add_emulated_test suite warp_size)
  string(TOLOWER "gpu_runtime.${suite}.emulator${warp_size}${ARGN}" name)
  add_dependencies(axfold_gpu_${suite}_test axfold_emulator)
  add_test(NAME ${name} COMMAND axfold_gpu_${suite}_test)
  axfold_emulator_environment(environment ${warp_size} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS emulator ENVIRONMENT "${environment}")
endfunction()

foreach(suite runtime streams)
  add_test(NAME gpu_runtime.${suite}.gpu COMMAND axfold_gpu_${suite}_test)
  set_tests_properties(gpu_runtime.${suite}.gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77
    ENVIRONMENT AXFOLD_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
# One of these takes all of the card's memory.
set_tests_properties(gpu_runtime.streams.gpu PROPERTIES RUN_SERIAL ON)

if(TARGET axfold_emulator)
  add_executable(axfold_gpu_selfcheck_test emulator_test.cpp)
  target_link_libraries(axfold_gpu_selfcheck_test PRIVATE axfold_core axfold_device_main)
  target_compile_definitions(axfold_gpu_selfcheck_test PRIVATE AXFOLD_REAL_NVRTC="${real_nvrtc}")
  axfold_add_emulated_test(selfcheck 32)
  axfold_add_emulated_test(selfcheck 64)
  axfold_add_emulated_test(runtime 32)
  axfold_add_emulated_test(streams 32)
  axfold_add_emulated_test(runtime 64 HIP)
  axfold_add_emulated_test(streams 64 HIP)
endif()
