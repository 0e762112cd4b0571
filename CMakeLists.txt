cmake_minimum_required(VERSION 3.25)
project(llm-dyno VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A dynamometer for local LLM inference")

option(DYNO_TESTS "Build the tests" OFF)
option(DYNO_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
option(DYNO_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(DYNO_SANITIZE_THREADS "Build with the thread sanitizer" OFF)
option(DYNO_FUZZ "Build for libFuzzer, which needs Clang, in place of the tests" OFF)
option(DYNO_ENGINE_ONLY "Build only kernels and the forward pass, which need no libraries" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Each folder is compiled as one translation unit.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps inside std::string that cannot happen (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND "$ENV{CI}" STREQUAL "true")
  # GCC then seldom collects its garbage, which trades memory for time on our large units.
  add_compile_options(--param=ggc-min-heapsize=2000000)
endif()
# Where a loop falls in a cache line moves its speed by up to a tenth. With every function at the
# start of one, a change elsewhere in the program cannot pass for a change in a kernel.
add_compile_options(-falign-functions=64)
if(DYNO_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(DYNO_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS)
  # A check on every use of a pointer takes much of the build's time, and a bad one faults anyway.
  add_compile_options(-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr)
  add_link_options(-fsanitize=address,undefined)
endif()

if(DYNO_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(DYNO_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/runtimes.cmake)
include(cmake/llama.cmake)
include(cmake/kernel_set.cmake)
add_subdirectory(src)
if(NOT DYNO_ENGINE_ONLY)
  include(cmake/plugin.cmake)
  include(cmake/probe_runtimes.cmake)
endif()

if(DYNO_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(DYNO_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT DYNO_ENGINE_ONLY)
    # Only for clang-tidy. A test builds them as a user would.
    add_library(examples OBJECT EXCLUDE_FROM_ALL examples/embed_engine.cc examples/own_kernel.cc)
    set_target_properties(examples PROPERTIES UNITY_BUILD OFF INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")
  endif()
endif()

if(NOT DYNO_ENGINE_ONLY)
  include(cmake/cuda.cmake)
  include(cmake/library.cmake)
  include(cmake/install.cmake)
endif()
