# Sets `result` to a hash of a device's kernel sources and compiler settings. A tuning profile is
# used only by a build with the same hash.
function(dyno_kernel_set result)
  cmake_parse_arguments(PARSE_ARGV 1 set "" "" "FOLDERS;BUILT_WITH")
  list(TRANSFORM set_FOLDERS REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/compute/\\0/*")
  file(GLOB sources CONFIGURE_DEPENDS ${set_FOLDERS} "${PROJECT_SOURCE_DIR}/src/model/quant/*.h")
  list(FILTER sources INCLUDE REGEX "/[a-z0-9_]+\\.(cc|cu|h)$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})

  list(JOIN set_BUILT_WITH " " text)
  foreach(source IN LISTS sources)
    file(SHA256 "${source}" source_sha256)
    string(APPEND text " ${source_sha256}")
  endforeach()
  string(SHA256 text "${text}")
  string(SUBSTRING "${text}" 0 16 text)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

dyno_kernel_set(kernel_set FOLDERS engine/cpu ops threads kernels kernels/cpu kernels/reference
  BUILT_WITH "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_BUILD_TYPE} ${CMAKE_CXX_FLAGS}")
