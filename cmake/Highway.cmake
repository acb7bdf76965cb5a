# Defines axfold_highway: Highway's headers, which are all that static dispatch needs.
#
# They come from AXFOLD_HIGHWAY_INCLUDE_DIR, else from FETCHCONTENT_SOURCE_DIR_HIGHWAY, else from
# the system, else from a pinned release.
if(NOT FETCHCONTENT_SOURCE_DIR_HIGHWAY)
  find_path(AXFOLD_HIGHWAY_INCLUDE_DIR hwy/highway.h DOC "The directory that holds hwy/highway.h")
endif()

if(AXFOLD_HIGHWAY_INCLUDE_DIR)
  set(highway_headers ${AXFOLD_HIGHWAY_INCLUDE_DIR})
else()
  include(FetchContent)
  # The subdirectory has no CMakeLists.txt, so Highway's own targets stay out of the build.
  FetchContent_Declare(highway
    GIT_REPOSITORY https://github.com/google/highway.git
    GIT_TAG 1.2.0
    GIT_SHALLOW ON
    SOURCE_SUBDIR hwy/ops)
  FetchContent_MakeAvailable(highway)
  set(highway_headers ${highway_SOURCE_DIR})
endif()

if(NOT EXISTS ${highway_headers}/hwy/highway.h)
  message(FATAL_ERROR "${highway_headers} has no hwy/highway.h; expected Highway 1.0.3 or later")
endif()

# Only hwy/ is put on the include path: a cross build must not see the host's other headers.
set(highway_root ${CMAKE_CURRENT_BINARY_DIR}/highway)
file(MAKE_DIRECTORY ${highway_root})
file(CREATE_LINK ${highway_headers}/hwy ${highway_root}/hwy SYMBOLIC)

add_library(axfold_highway INTERFACE)
target_include_directories(axfold_highway SYSTEM INTERFACE ${highway_root})
# Emulated vectors are slower than single lanes, and SVE's have no size, so no state can hold one.
target_compile_definitions(axfold_highway INTERFACE
  HWY_COMPILE_ONLY_STATIC
  HWY_BROKEN_EMU128=1
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
