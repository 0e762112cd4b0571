# These variables name the platform as a runtime's manifest does.
string(TOLOWER "${CMAKE_SYSTEM_NAME}" platform_system)
string(REPLACE "darwin" "macos" platform_os "${platform_system}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(platform_arch x86_64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(platform_arch aarch64)
else()
  set(platform_arch other)
endif()

# Writes `folder`'s manifest whenever `target` is linked. Further arguments go to the script.
function(dyno_manifest target backend folder executable)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    BYPRODUCTS "${folder}/manifest.json"
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" -DBACKEND=${backend} -DEXECUTABLE=${executable}
            -DVERSION=${PROJECT_VERSION} -DPROTOCOL=1 -DOS=${platform_os} -DARCH=${platform_arch}
            ${ARGN} -P "${PROJECT_SOURCE_DIR}/cmake/write_manifest.cmake")
endfunction()

# Builds a runtime of this backend in `folder`, with its manifest.
function(dyno_runtime target backend folder)
  cmake_parse_arguments(PARSE_ARGV 3 runtime "" "" "SOURCES;MANIFEST")
  file(MAKE_DIRECTORY "${folder}/lib")
  add_executable(${target} ${runtime_SOURCES})
  target_link_libraries(${target} PRIVATE dyno_runtime)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME llm-dyno-${backend} RUNTIME_OUTPUT_DIRECTORY "${folder}/bin")
  dyno_manifest(${target} ${backend} "${folder}" bin/llm-dyno-${backend} ${runtime_MANIFEST})
endfunction()
