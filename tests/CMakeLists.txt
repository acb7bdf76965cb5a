find_package(GTest REQUIRED)
include(GoogleTest)

# The emulator comes first: the suites after it run on it.
foreach(suite emulator cpu gpu_runtime cpp expr fold)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt)
    add_subdirectory(${suite})
  endif()
endforeach()

if(TARGET axfold_nvcc_flags)
  add_subdirectory(nvcc)
endif()
