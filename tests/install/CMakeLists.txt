# What needs no second build. test_installing.py has the rest.

function(axfold_add_exports_test name target)
  add_test(NAME install.${name}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:${target}> ${ARGN}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.cmake)
  set_tests_properties(install.${name} PROPERTIES LABELS cpu)
endfunction()

set(interface -DEXPECTED=axfold::sum -DNAMESPACE=axfold)
axfold_add_exports_test(exports axfold ${interface})
if(TARGET axfold_python)
  axfold_add_exports_test(exports.python axfold_python -DEXPECTED=PyInit__core)
endif()

add_library(axfold_leaky SHARED leaky.cpp)
axfold_add_exports_test(exports.leaky axfold_leaky ${interface})
set_tests_properties(install.exports.leaky PROPERTIES PASS_REGULAR_EXPRESSION
  "public: leak.*public: axfold::Plan::Implementation::leak.*public: axfold::detail::leak")

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME install.clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${prefix} consumer)
add_test(NAME install.copy
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --config $<CONFIG> --prefix ${prefix})
add_test(NAME install.find_package
  COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/consumer ${CMAKE_CURRENT_BINARY_DIR}/consumer
    --build-generator ${CMAKE_GENERATOR}
    --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                    -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} -DEXPECTS_MPI=${MPI_CXX_FOUND}
    --test-command consumer)

add_test(NAME install.pkg_config COMMAND sh -ec "
  ${CMAKE_CXX_COMPILER} ${CMAKE_CXX_FLAGS} -std=c++20 ${CMAKE_CURRENT_SOURCE_DIR}/consumer/main.cpp \
    $(pkg-config --cflags --libs axfold) -o pkg_config_consumer
  ./pkg_config_consumer")
set(libraries ${prefix}/${CMAKE_INSTALL_LIBDIR})
set_tests_properties(install.pkg_config PROPERTIES
  ENVIRONMENT "PKG_CONFIG_PATH=${libraries}/pkgconfig;LD_LIBRARY_PATH=${libraries}")

set_tests_properties(install.clean PROPERTIES FIXTURES_SETUP cleaned)
set_tests_properties(install.copy PROPERTIES FIXTURES_REQUIRED cleaned FIXTURES_SETUP installed)
set_tests_properties(install.find_package install.pkg_config PROPERTIES FIXTURES_REQUIRED installed)
set_tests_properties(install.clean install.copy install.find_package install.pkg_config
  PROPERTIES LABELS cpu)

# Never built here: this puts the consumer among the sources that clang-tidy checks.
add_executable(axfold_consumer EXCLUDE_FROM_ALL consumer/main.cpp)
target_link_libraries(axfold_consumer PRIVATE axfold::axfold)
