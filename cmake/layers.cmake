# A layer is a library made of the sources under one folder of src/, so a new file needs no line
# here. It may use only the layers that are declared before it.
#
# A library's include path holds a link to its own folder and nothing else, so including a header
# of a layer that is not among its USES, or theirs, fails to compile.
#
# FOLDER defaults to the name. EXCEPT takes regular expressions for paths inside the folder.
function(dyno_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "FOLDER" "EXCEPT;USES;LIBRARIES")
  if(NOT layer_FOLDER)
    set(layer_FOLDER ${name})
  endif()
  set(folder "${PROJECT_SOURCE_DIR}/src/${layer_FOLDER}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.cc")
  foreach(pattern IN LISTS layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^(${pattern})")
  endforeach()
  list(TRANSFORM sources PREPEND "${folder}/")
  add_library(dyno_${name} STATIC ${sources})

  set(headers "${CMAKE_BINARY_DIR}/layers/${name}")
  cmake_path(GET layer_FOLDER PARENT_PATH parent)
  file(MAKE_DIRECTORY "${headers}/${parent}")
  file(CREATE_LINK "${folder}" "${headers}/${layer_FOLDER}" SYMBOLIC)
  target_include_directories(dyno_${name} PUBLIC "$<BUILD_INTERFACE:${headers}>")

  foreach(used IN LISTS layer_USES)
    if(NOT TARGET dyno_${used})
      message(FATAL_ERROR "${name} may not use ${used}, which comes after it")
    endif()
    target_link_libraries(dyno_${name} PUBLIC dyno_${used})
  endforeach()
  target_link_libraries(dyno_${name} PUBLIC ${layer_LIBRARIES})
endfunction()

# These layers are the engine and all that it uses. The installed library and the plug-in link them.
set(engine_layers base stats results hardware model threads kernels tuner ops engine)

# In a unity build, gives each subfolder of a layer a translation unit of its own. Most of a small
# unit's time goes to the same templates as every other's, so the folders after TOGETHER share one.
function(dyno_unit_per_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folders "" "" TOGETHER)
  set_target_properties(dyno_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources dyno_${name} SOURCES)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}/src/${name}" "${source}")
    string(REGEX MATCH "^[a-z_]+" group "${path}")
    if(group IN_LIST folders_TOGETHER)
      set(group small)
    elseif(CMAKE_BUILD_TYPE MATCHES "Sanitize|LinkCheck")
      set(group large)  # These builds are made whole and once, so fewer units only save time.
    endif()
    set_property(SOURCE "${source}" PROPERTY UNITY_GROUP ${group})
  endforeach()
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
