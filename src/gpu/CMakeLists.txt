# The library carries the headers that its kernels are compiled from.
set(root ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} ${root}/axfold/detail/core/*.hpp
  ${root}/axfold/detail/gpu/*.hpp ${root}/axfold/detail/reducers/*.hpp)
list(APPEND headers axfold/floats.hpp)
list(TRANSFORM headers PREPEND ${root}/ OUTPUT_VARIABLE header_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DHEADERS=${headers}" -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/driver/embed_headers.cmake
  DEPENDS driver/embed_headers.cmake ${header_paths}
  COMMENT "Embedding the kernels' headers"
  VERBATIM)
add_library(axfold_embedded_headers OBJECT ${embedded})
target_link_libraries(axfold_embedded_headers PRIVATE axfold_internal)
target_sources(axfold_core PRIVATE $<TARGET_OBJECTS:axfold_embedded_headers>)
