# Builds the llama runtime against the llama.cpp in `llama`, an install prefix or a build folder.
# src/backends/runtime/llama_runtime.cc finds and hashes the same headers, in the same way.
function(dyno_llama_runtime target llama parent)
  file(REAL_PATH "${llama}" llama EXPAND_TILDE)
  set(header_folders "${llama}/include")
  if(EXISTS "${llama}/CMakeCache.txt")
    file(STRINGS "${llama}/CMakeCache.txt" source REGEX "^llama.cpp_SOURCE_DIR:STATIC=" ENCODING UTF-8)
    string(REGEX REPLACE "^[^=]*=" "" source "${source}")
    set(header_folders "${source}/include" "${source}/ggml/include")
  endif()

  set(checksums)
  foreach(name llama.h ggml.h ggml-backend.h ggml-alloc.h)
    unset(header)
    find_file(header ${name} PATHS ${header_folders} NO_DEFAULT_PATH NO_CACHE)
    if(NOT header)
      message(FATAL_ERROR "${llama} has no ${name}. Name llama.cpp's build folder or install prefix.")
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
    file(SHA256 "${header}" checksum)
    string(APPEND checksums "${checksum}")
  endforeach()
  string(SHA256 headers_sha256 "${checksums}")
  string(SUBSTRING "${headers_sha256}" 0 8 tag)

  set(sources ggml_arena.cc ggml_device.cc ggml_probe.cc ggml_types.cc main.cc session.cc)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/src/runtimes/llama/")
  dyno_runtime(${target} llama "${parent}/llama-${tag}" SOURCES ${sources}
    MANIFEST "-DTAG=-${tag}" "-DLLAMA_FOLDER=${llama}" "-DLLAMA_HEADERS=${headers_sha256}")
  # The headers are copied to a folder of their own. The system may have other versions of them, and
  # llama.cpp's prefix may have other versions of the libraries that we use.
  set(own_headers "${CMAKE_CURRENT_BINARY_DIR}/llama-headers/${tag}")
  foreach(folder IN LISTS header_folders)
    file(GLOB headers "${folder}/llama*.h" "${folder}/ggml*.h" "${folder}/gguf.h")
    file(COPY ${headers} DESTINATION "${own_headers}")
  endforeach()
  target_include_directories(${target} SYSTEM BEFORE PRIVATE "${own_headers}")
  # Newer versions of llama.cpp deprecate llama_decode in favour of calls that older ones lack.
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  foreach(name llama ggml ggml-base)
    unset(library)
    find_file(library "lib${name}${CMAKE_SHARED_LIBRARY_SUFFIX}" NO_DEFAULT_PATH NO_CACHE
              PATHS "${llama}/bin" "${llama}/lib" "${llama}/lib64")
    if(NOT library)
      message(FATAL_ERROR "${llama} has no shared lib${name}. Build it with -DBUILD_SHARED_LIBS=ON.")
    endif()
    target_link_libraries(${target} PRIVATE "${library}")
  endforeach()
  # The host puts the chosen build on the library path, so an RPATH must not supply another.
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
  if(NOT APPLE)
    target_link_options(${target} PRIVATE -Wl,--allow-shlib-undefined)
  endif()
endfunction()
