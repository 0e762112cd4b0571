# Names the CPU kernels as they are built: a tuning profile made with any others is not used.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/* src/engine/cpu/*)
list(APPEND kernel_sources "${PROJECT_SOURCE_DIR}/src/model/block_formats.h")
list(FILTER kernel_sources INCLUDE REGEX "/[a-z0-9_]+\\.(cc|h)$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_sources})

set(kernel_set "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_BUILD_TYPE} ${CMAKE_CXX_FLAGS}")
foreach(source IN LISTS kernel_sources)
  file(SHA256 "${source}" source_sha256)
  string(APPEND kernel_set " ${source_sha256}")
endforeach()
string(SHA256 kernel_set "${kernel_set}")
string(SUBSTRING "${kernel_set}" 0 16 kernel_set)
