# The manual's C++ and CUDA examples, taken from its pages. tests/python/test_docs.py runs the rest.
find_package(Python 3.10 QUIET COMPONENTS Interpreter)
if(NOT Python_FOUND)
  message(WARNING "Python was not found, so the manual's examples are not compiled")
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set(extractor ${PROJECT_SOURCE_DIR}/tests/python/manual.py)

# Further arguments name libraries whose examples are left out.
function(axfold_extract_examples language output)
  add_custom_command(OUTPUT ${output} DEPENDS ${extractor} ${pages} givens.md
    COMMAND Python::Interpreter ${extractor} ${language} ${output} ${ARGN})
endfunction()

add_executable(axfold_docs_examples examples.cpp)
target_link_libraries(axfold_docs_examples PRIVATE axfold::axfold axfold_flags)
target_compile_options(axfold_docs_examples PRIVATE -O0 -Wno-unused)

# The suites before this one have warned of what is missing.
find_package(Eigen3 3.4 QUIET NO_MODULE)
if(Eigen3_FOUND)
  target_link_libraries(axfold_docs_examples PRIVATE Eigen3::Eigen)
else()
  list(APPEND missing eigen)
endif()
if(TARGET axfold::mpi)
  target_link_libraries(axfold_docs_examples PRIVATE axfold::mpi)
  set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2)
else()
  list(APPEND missing mpi)
endif()
axfold_extract_examples(cpp examples.cpp ${missing})

file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/loopback.env loopback REGEX "^[^#]")
add_test(NAME docs.examples COMMAND ${launcher} $<TARGET_FILE:axfold_docs_examples>)
set_tests_properties(docs.examples PROPERTIES LABELS cpu TIMEOUT 300 ENVIRONMENT "${loopback}")

function(axfold_add_guide language source label)
  axfold_extract_examples(guide-${language} ${source})
  add_executable(axfold_guide_${language} ${source})
  target_link_libraries(axfold_guide_${language} PRIVATE axfold::axfold ${ARGN})
  add_test(NAME docs.guide_${language} COMMAND axfold_guide_${language})
  set_tests_properties(docs.guide_${language} PROPERTIES LABELS "${label}")
endfunction()

axfold_add_guide(cpp guide.cpp "cpu;gpu" axfold_flags)

if(TARGET axfold_nvcc_flags)
  set(CMAKE_CUDA_FLAGS_RELEASE "")
  axfold_extract_examples(cuda examples.cu)
  add_library(axfold_docs_cuda_examples OBJECT examples.cu)
  target_link_libraries(axfold_docs_cuda_examples PRIVATE axfold_nvcc_flags)
  axfold_add_guide(cuda guide.cu gpu axfold_nvcc_flags)
  set_tests_properties(docs.guide_cuda PROPERTIES
    SKIP_REGULAR_EXPRESSION "cudaErrorNoDevice;cudaErrorInsufficientDriver")
endif()
