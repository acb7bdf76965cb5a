find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
if(NOT nanobind_DIR AND NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(axfold_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
axfold_compile_by_folder(axfold_python)
target_link_libraries(axfold_python PRIVATE axfold_core Python::NumPy)
target_compile_definitions(axfold_python PRIVATE AXFOLD_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Keeps this copy of the library apart from any libaxfold.so in the same process.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
  target_link_options(axfold_python PRIVATE LINKER:--version-script=${exports})
  set_target_properties(axfold_python PROPERTIES LINK_DEPENDS ${exports})
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/axfold)
set_target_properties(axfold_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

if(SKBUILD)
  install(TARGETS axfold_python LIBRARY DESTINATION axfold COMPONENT python)
else()
  # With links to the sources beside the extension, this build directory can go on PYTHONPATH.
  file(GLOB_RECURSE stale_links ${package}/*.py ${package}/*.pyi)
  file(REMOVE ${package}/py.typed ${stale_links})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       axfold/*.py axfold/*.pyi axfold/py.typed)
  foreach(source IN LISTS sources)
    set(link ${CMAKE_CURRENT_BINARY_DIR}/${source})
    cmake_path(GET link PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${link} SYMBOLIC)
  endforeach()
endif()
