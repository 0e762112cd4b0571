# Stands in for the libraries in a cross build for macOS. Their headers are those of the newest
# releases for Linux, in $DYNO_NEWEST_LIBRARIES. Each C library becomes a text stub of its symbols,
# so the link still fails on any symbol that macOS and these libraries lack.
set(newest "$ENV{DYNO_NEWEST_LIBRARIES}")

function(dyno_header_library target)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${newest}/include")
  target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()

# Without a list of symbols, they are read from the library for Linux.
function(dyno_stub_library target name)
  list(JOIN ARGN "\n" symbols)
  if(NOT symbols)
    execute_process(COMMAND nm --dynamic --defined-only --without-symbol-versions --just-symbols
                            "${newest}/lib/lib${name}.so"
                    OUTPUT_VARIABLE symbols OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endif()
  string(REPLACE "\n" ", _" symbols "_${symbols}")
  set(stub "${CMAKE_BINARY_DIR}/stubs/lib${name}.tbd")
  file(CONFIGURE OUTPUT "${stub}" CONTENT "--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '/opt/homebrew/lib/lib${name}.dylib'
exports:
  - targets: [ arm64-macos ]
    symbols: [ ${symbols} ]
...
")
  dyno_header_library(${target})
  target_link_libraries(${target} INTERFACE "-L${CMAKE_BINARY_DIR}/stubs" -l${name})
endfunction()

dyno_header_library(CLI11::CLI11)
dyno_header_library(fmt::fmt FMT_HEADER_ONLY)
dyno_header_library(nlohmann_json::nlohmann_json)
dyno_header_library(tomlplusplus::tomlplusplus)
dyno_stub_library(CURL::libcurl curl)
dyno_stub_library(Iconv::Iconv iconv iconv iconv_open iconv_close)
dyno_stub_library(OpenSSL::Crypto crypto)
dyno_stub_library(PkgConfig::hwloc hwloc)
dyno_stub_library(PkgConfig::pcre2 pcre2-8)
dyno_stub_library(PkgConfig::utf8proc utf8proc)
dyno_stub_library(SQLite::SQLite3 sqlite3)

# Nearly every unit includes these three, and parsing them once halves the time of the build. The
# kernels are compiled for other processors, so they cannot share it.
set(common "${CMAKE_BINARY_DIR}/stubs/common")
file(CONFIGURE OUTPUT "${common}.h"
     CONTENT "#include <fmt/format.h>\n#include <filesystem>\n#include <nlohmann/json.hpp>\n")
separate_arguments(common_flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_LINKCHECK}")
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" ${common_flags} -std=c++20 -falign-functions=64 -DFMT_HEADER_ONLY
                        -isystem "${newest}/include" -fpch-instantiate-templates
                        -x c++-header "${common}.h" -o "${common}.pch"
                COMMAND_ERROR_IS_FATAL ANY)
target_compile_options(nlohmann_json::nlohmann_json INTERFACE
  "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,dyno_kernels>>:SHELL:-include-pch '${common}.pch'>")
