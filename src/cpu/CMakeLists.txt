include(${PROJECT_SOURCE_DIR}/cmake/Highway.cmake)

# The pool's threads outlive any dlclose.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(axfold_core INTERFACE LINKER:-z,nodelete)
endif()

# Compiles simd/ for one instruction set, whose compiler flags follow its name. Tests compile their
# own code for it by linking axfold_simd_<name>.
function(axfold_add_cpu_target name)
  set(parts 3)
  set(settings axfold_simd_${name})
  add_library(${settings} INTERFACE)
  target_link_libraries(${settings} INTERFACE axfold_internal axfold_highway)
  target_compile_options(${settings} INTERFACE ${ARGN})
  target_compile_definitions(${settings} INTERFACE
    AXFOLD_TARGET=${name} AXFOLD_TARGET_NAME="${name}" AXFOLD_PARTS=${parts})

  add_library(${settings}_copiers OBJECT simd/condensers.cpp simd/copiers.cpp)
  add_library(${settings}_primitives OBJECT simd/primitives.cpp)
  set(libraries ${settings}_copiers ${settings}_primitives)
  math(EXPR last "${parts} - 1")
  foreach(part RANGE ${last})
    add_library(${settings}_${part} OBJECT simd/reducers.cpp)
    target_compile_definitions(${settings}_${part} PRIVATE AXFOLD_PART=${part})
    list(APPEND libraries ${settings}_${part})
  endforeach()
  foreach(library IN LISTS libraries)
    target_link_libraries(${library} PRIVATE ${settings})
    # The leaves are unrolled and vectorised by hand; -O3 would only copy their loops. A Debug build
    # must inline too, or the linker could give this target's copy of a function to the others.
    target_compile_options(${library} PRIVATE -O2)
    # g++ would load a job's fields as one vector, which waits for all earlier reads of memory.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT library MATCHES primitives)
      target_compile_options(${library} PRIVATE -fno-tree-slp-vectorize)
    endif()
    # These checks put every inlined temporary in memory, which makes the leaves slow to compile.
    if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
      target_compile_options(${library} PRIVATE -fno-sanitize-address-use-after-scope
        -fno-sanitize=null,alignment,object-size,vptr,pointer-overflow)
    endif()
    target_sources(axfold_core PRIVATE $<TARGET_OBJECTS:${library}>)
    set_property(TARGET ${settings} APPEND PROPERTY AXFOLD_OBJECTS $<TARGET_OBJECTS:${library}>)
  endforeach()
  # These loops are left to the compiler, which vectorises a comparison only if it cannot trap.
  target_compile_options(${settings}_primitives PRIVATE -O3 -fno-trapping-math)
  set_property(TARGET axfold_core APPEND PROPERTY AXFOLD_CPU_TARGETS ${name})
endfunction()

# Highway asks for the AES instructions on these targets, though nothing here uses them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  axfold_add_cpu_target(neon -march=armv8-a+crypto)
else()
  axfold_add_cpu_target(baseline)
  axfold_add_cpu_target(avx2 -march=haswell -maes -mtune=generic)
  if(AXFOLD_AVX512)
    axfold_add_cpu_target(avx512 -march=skylake-avx512 -maes -mprefer-vector-width=512)
  else()
    target_compile_definitions(axfold_core PUBLIC AXFOLD_WITHOUT_AVX512)
  endif()
endif()
