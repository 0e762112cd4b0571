find_package(Threads REQUIRED)

# scripts/prepare-test-inputs.sh and scripts/install-cuda.sh fill this folder.
set(test_cache "$ENV{LLM_DYNO_TEST_CACHE}")
if(NOT test_cache)
  set(test_cache "$ENV{HOME}/.cache/llm-dyno-tests")
endif()

if(DYNO_ENGINE_ONLY)
  # A cross build can use the host's fmt headers, but must see none of the host's other headers.
  find_path(DYNO_FMT_PARENT fmt/format.h REQUIRED)
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/foreign")
  file(CREATE_LINK "${DYNO_FMT_PARENT}/fmt" "${CMAKE_BINARY_DIR}/foreign/fmt" SYMBOLIC)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE "${CMAKE_BINARY_DIR}/foreign")
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
  return()
endif()

if(APPLE AND NOT CMAKE_HOST_APPLE)
  include(cmake/macos/stub_libraries.cmake)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(fmt REQUIRED)
find_package(Iconv REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(SQLite3 REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

# A llama runtime is built for the llama.cpp in -DDYNO_LLAMA=FOLDER, or else for one that is installed.
# The option is not cached, so that a later build does not fail once that folder has gone.
set(llama_folder "${DYNO_LLAMA}")
unset(DYNO_LLAMA CACHE)
foreach(prefix IN LISTS CMAKE_PREFIX_PATH CMAKE_SYSTEM_PREFIX_PATH)
  if(NOT llama_folder AND NOT DYNO_SANITIZE AND EXISTS "${prefix}/include/llama.h"
     AND EXISTS "${prefix}/include/ggml-backend.h"
     AND EXISTS "${prefix}/lib/libllama${CMAKE_SHARED_LIBRARY_SUFFIX}"
     AND EXISTS "${prefix}/lib/libggml-base${CMAKE_SHARED_LIBRARY_SUFFIX}")
    set(llama_folder "${prefix}")
  endif()
endforeach()
