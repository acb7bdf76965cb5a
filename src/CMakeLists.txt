find_package(Threads REQUIRED)

# The settings of every source file under src/.
add_library(axfold_internal INTERFACE)
target_include_directories(axfold_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(axfold_internal INTERFACE axfold_flags Threads::Threads ${CMAKE_DL_LIBS})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /cpu/simd/[^/]*$)
# Static, so that tests can reach what the shared library hides.
add_library(axfold_core STATIC ${sources})
target_link_libraries(axfold_core PUBLIC axfold_internal)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # g++ would load neighbouring fields as one vector, which waits for their stores to retire.
  target_compile_options(axfold_core PRIVATE -fno-tree-slp-vectorize)
  # Views and options are long enough for it to copy and clear them with `rep`, which starts slowly.
  target_compile_options(axfold_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-mstringop-strategy=libcall>)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # A small call is hundreds of short functions, which should be called directly or inlined.
  target_compile_options(axfold_core PRIVATE -fno-semantic-interposition -fno-plt)
endif()
add_subdirectory(cpu)
add_subdirectory(gpu)
axfold_compile_by_folder(axfold_core)
# It takes as long as the rest of its folder, and can do so beside it.
set_source_files_properties(cpu/kernels/scalar.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(CONFIGURE OUTPUT shared.cpp CONTENT "// All of the library's code comes from axfold_core.\n")
add_library(axfold SHARED ${CMAKE_CURRENT_BINARY_DIR}/shared.cpp)
add_library(axfold::axfold ALIAS axfold)
target_link_libraries(axfold PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,axfold_core>")
target_compile_features(axfold PUBLIC cxx_std_20)
target_include_directories(axfold PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Option structs grow from one minor version to the next.
set_target_properties(axfold PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(axfold PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions)
  set_target_properties(axfold PROPERTIES LINK_DEPENDS ${exports})
endif()
