# Installs the shared library, its headers and the files behind find_package and pkg-config.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/axfold)
install(TARGETS axfold EXPORT axfold INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/axfold TYPE INCLUDE)

install(EXPORT axfold NAMESPACE axfold:: FILE axfoldTargets.cmake DESTINATION ${package_directory})
write_basic_package_version_file(axfoldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/axfoldConfigVersion.cmake cmake/axfoldConfig.cmake
              cmake/Mpi.cmake DESTINATION ${package_directory})

# Its paths are relative, so that the installed tree can move.
foreach(folder INCLUDEDIR LIBDIR)
  file(RELATIVE_PATH ${folder} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${folder}})
endforeach()
configure_file(cmake/axfold.pc.in axfold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/axfold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
