# Builds a ggml plug-in for each source folder of llama.cpp or ggml in -DDYNO_GGML="FOLDER;...". The
# option is not cached, so that a later build does not fail once a folder has gone.
set(ggml_folders "${DYNO_GGML}")
unset(DYNO_GGML CACHE)

if(NOT platform_os STREQUAL "linux")
  if(ggml_folders)
    message(FATAL_ERROR "The plug-in is for Linux only.")
  endif()
  return()
endif()

foreach(layer IN LISTS engine_layers)
  set_target_properties(dyno_${layer} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(dyno_${layer} PRIVATE -fno-semantic-interposition)
endforeach()

# Builds the part of the plug-in that needs only ggml's public headers, which are in `headers`.
function(dyno_plugin_core target headers)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/plugin/*.cc")
  list(FILTER sources EXCLUDE REGEX "/(backend|preload)\\.cc$")
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
  set(own "${CMAKE_BINARY_DIR}/layers/plugin")
  file(MAKE_DIRECTORY "${own}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/plugin" "${own}/plugin" SYMBOLIC)
  # The headers are copied to a folder of their own, because ggml's prefix may also hold other
  # versions of the libraries that we use.
  file(GLOB public_headers "${headers}/ggml*.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
  file(COPY ${public_headers} DESTINATION "${CMAKE_BINARY_DIR}/ggml-headers/${target}")
  target_include_directories(${target} PUBLIC "${own}")
  target_include_directories(${target} SYSTEM BEFORE PUBLIC "${CMAKE_BINARY_DIR}/ggml-headers/${target}")
  target_link_libraries(${target} PUBLIC dyno_engine ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# Builds a plug-in and its manifest, beside the runtimes.
function(dyno_plugin source)
  file(REAL_PATH "${source}" ggml EXPAND_TILDE)
  set(commit "")
  if(EXISTS "${ggml}/ggml/src/ggml-backend-impl.h")
    if(EXISTS "${ggml}/.git")
      execute_process(COMMAND git -C "${ggml}" rev-parse HEAD OUTPUT_VARIABLE commit
                      OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    endif()
    string(APPEND ggml /ggml)
  elseif(NOT EXISTS "${ggml}/src/ggml-backend-impl.h")
    message(FATAL_ERROR "${ggml} has no ggml-backend-impl.h. Name the source folder of llama.cpp or "
                        "ggml: make plugin GGML=FOLDER")
  endif()
  file(STRINGS "${ggml}/CMakeLists.txt" numbers REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
  list(TRANSFORM numbers REPLACE "[^0-9]" "")
  list(JOIN numbers . version)
  if(version VERSION_LESS 0.12.0)
    message(FATAL_ERROR "The plug-in needs ggml 0.12.0 or later, and ${ggml} is older, or a fork.")
  endif()
  string(SUBSTRING "${commit}" 0 8 short_commit)
  string(REGEX REPLACE "-$" "" tag "${version}-${short_commit}")
  set(target llm-dyno-plugin-${tag})
  set(folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes/plugin-${tag}")

  dyno_plugin_core(${target}-core "${ggml}/include")
  add_library(${target} MODULE EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/src/plugin/backend.cc")
  target_include_directories(${target} SYSTEM PRIVATE "${ggml}/src")
  target_compile_definitions(${target} PRIVATE DYNO_GGML_VERSION="${version}" DYNO_GGML_COMMIT="${commit}")
  target_link_libraries(${target} PRIVATE ${target}-core)
  # The plug-in does not link ggml, and so uses the one in the program that loads it.
  target_link_options(${target} PRIVATE -Wl,--as-needed,--gc-sections,-z,nodelete
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/plugin/exports.map")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ggml-dyno LIBRARY_OUTPUT_DIRECTORY "${folder}/lib")
  add_library(${target}-preload MODULE EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/src/plugin/preload.cc")
  target_link_libraries(${target}-preload PRIVATE -Wl,--as-needed ${CMAKE_DL_LIBS})
  set_target_properties(${target}-preload PROPERTIES OUTPUT_NAME dyno-preload LIBRARY_OUTPUT_DIRECTORY "${folder}/lib")
  add_dependencies(${target} ${target}-preload)
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS "${folder}/lib/libdyno-preload.so")
  dyno_manifest(${target} plugin "${folder}" lib/libggml-dyno.so -DTAG=-${tag})
  add_dependencies(llm-dyno-plugin ${target})
endfunction()

add_custom_target(llm-dyno-plugin)
foreach(source IN LISTS ggml_folders)
  dyno_plugin("${source}")
endforeach()
