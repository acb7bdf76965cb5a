# Compiles a target's sources one folder at a time. Most of a small file's time goes in the standard
# library's headers and templates, so this takes about a third as long. Private names must differ
# between the files of a folder.
function(axfold_compile_by_folder target)
  if(NOT AXFOLD_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    # These call each other's small functions for every tile.
    string(REGEX REPLACE "^src/cpu/(axes|functor|kernels|map|matmul|scan|tasks|tiles)$" src/cpu folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
