# Each folder of src/ is a library that may use only the folders declared before it.
#
# A library's include path holds a link to its own folder and nothing else, so including a header
# of a folder that is not among its USES, or theirs, fails to compile.
function(dyno_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES;LIBRARIES")
  list(TRANSFORM layer_SOURCES PREPEND "${name}/")
  add_library(dyno_${name} STATIC ${layer_SOURCES})

  set(headers "${CMAKE_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${headers}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${headers}/${name}" SYMBOLIC)
  target_include_directories(dyno_${name} PUBLIC "$<BUILD_INTERFACE:${headers}>")

  foreach(used IN LISTS layer_USES)
    if(NOT TARGET dyno_${used})
      message(FATAL_ERROR "${name} may not use ${used}, which comes after it")
    endif()
    target_link_libraries(dyno_${name} PUBLIC dyno_${used})
  endforeach()
  target_link_libraries(dyno_${name} PUBLIC ${layer_LIBRARIES})
endfunction()

# Fails if `target` links any of the given layers, directly or not.
function(dyno_forbid_layers target)
  get_target_property(linked ${target} LINK_LIBRARIES)
  foreach(library IN LISTS linked)
    if(library MATCHES "^dyno_(.*)")
      if(CMAKE_MATCH_1 IN_LIST ARGN)
        message(FATAL_ERROR "${target} is part of the host, which may not link ${library}")
      endif()
      dyno_forbid_layers(${library} ${ARGN})
    endif()
  endforeach()
endfunction()
