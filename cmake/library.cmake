# Installs the public headers and their libraries, for find_package(llm-dyno).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/llm-dyno")
foreach(layer IN LISTS engine_layers)
  set_target_properties(dyno_${layer} PROPERTIES EXPORT_NAME ${layer})
  install(TARGETS dyno_${layer} EXPORT llm-dyno ARCHIVE DESTINATION "${CMAKE_INSTALL_LIBDIR}/llm-dyno")
endforeach()
target_compile_features(dyno_tuner PUBLIC cxx_std_20)
target_include_directories(dyno_tuner INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
install(DIRECTORY include/dyno TYPE INCLUDE)
install(EXPORT llm-dyno NAMESPACE llm-dyno:: FILE targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(llm-dyno-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/llm-dyno-config.cmake "${CMAKE_BINARY_DIR}/llm-dyno-config-version.cmake"
        DESTINATION "${package_folder}")
