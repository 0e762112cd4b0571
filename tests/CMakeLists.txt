if(CMAKE_CROSSCOMPILING)
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  foreach(library gtest gmock gmock_main)
    target_compile_options(${library} PRIVATE -O0)
  endforeach()
else()
  find_package(GTest CONFIG REQUIRED)
endif()
include(GoogleTest)

add_library(test_support STATIC support/odd_models.cc support/support.cc)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC dyno_engine GTest::gmock GTest::gmock_main)

# Without SOURCES, a test program is made of the folder of its name.
function(dyno_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  if(NOT test_SOURCES)
    file(GLOB test_SOURCES CONFIGURE_DEPENDS ${name}/*.cc)
  endif()
  add_executable(${name}_test ${test_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support ${test_LIBRARIES})
  # The code under test is optimized; optimizing the tests would only slow the build.
  target_compile_options(${name}_test PRIVATE -O0)
  # Tests run side by side, and threads that spin would crawl on a shared core.
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${name} ENVIRONMENT OMP_NUM_THREADS=1)
endfunction()

dyno_test(compute)
if(CMAKE_CROSSCOMPILING)
  add_test(NAME WithoutI8mm COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu neoverse-n1
           $<TARGET_FILE:compute_test> --gtest_filter=*KnownAnswer*)
endif()
if(DYNO_ENGINE_ONLY)
  return()
endif()

find_package(rapidcheck CONFIG REQUIRED)
add_subdirectory(fuzz)
dyno_test(host LIBRARIES dyno_commands fuzz_targets rapidcheck)
target_compile_definitions(host_test PRIVATE DYNO_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

set(llama "${test_cache}/llama.cpp")
function(dyno_link_llama_cpp target)
  foreach(library IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE "${llama}/lib/lib${library}${CMAKE_SHARED_LIBRARY_SUFFIX}")
  endforeach()
  if(NOT APPLE)
    target_link_options(${target} PRIVATE -Wl,--allow-shlib-undefined)
  endif()
endfunction()

if(NOT DYNO_SANITIZE)
  dyno_test(peer)
  set_property(SOURCE peer/perplexity_test.cc PROPERTY COMPILE_OPTIONS -O2)  # It sums every logit.
  target_compile_definitions(peer_test PRIVATE DYNO_TEST_CACHE="${test_cache}"
                             DYNO_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  if(EXISTS "${llama}/complete")
    # Only the oracle sees that folder, and last: it also holds other versions of our libraries.
    set_property(SOURCE peer/llama_oracle.cc PROPERTY COMPILE_OPTIONS
                 -DDYNO_HAVE_LLAMA -idirafter "${llama}/include")
    dyno_link_llama_cpp(peer_test llama ggml ggml-base)
    # Apart from the program's own runtimes, since this llama.cpp is no speed baseline.
    dyno_llama_runtime(tested_llama_runtime "${llama}" "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
endif()

# Without the pinned llama.cpp, the tests of commands that need it say that they were skipped.
set(pinned "${test_cache}/pinned-llama.cpp")
function(dyno_link_pinned target)
  foreach(library IN LISTS ARGN)
    target_link_libraries(${target} PRIVATE "${pinned}/build/bin/lib${library}.so")
  endforeach()
endfunction()

if(platform_os STREQUAL "linux" AND EXISTS "${pinned}/complete")
  # The plug-in's shim and core in one program.
  file(GLOB shim_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/plugin/shim/*.cc")
  add_library(tested_shim OBJECT ${shim_sources})
  target_include_directories(tested_shim SYSTEM PUBLIC "${pinned}/ggml/include" PRIVATE "${pinned}/ggml/src")
  target_compile_definitions(tested_shim PRIVATE DYNO_GGML_VERSION="1.0.0" DYNO_GGML_COMMIT="")
  dyno_test(plugin LIBRARIES tested_shim dyno_plugin)
  dyno_link_pinned(plugin_test ggml ggml-cpu ggml-base)

  if(NOT DYNO_SANITIZE)
    foreach(program print_logits print_memory random_models)
      add_executable(${program} llama_programs/${program}.cc)
      target_compile_options(${program} PRIVATE -O0)
      foreach(folder include ggml/include common src ggml/src tests)
        target_include_directories(${program} SYSTEM PRIVATE "${pinned}/${folder}")
      endforeach()
      dyno_link_pinned(${program} llama-common llama ggml ggml-base)
    endforeach()
    target_sources(print_memory PRIVATE llama_programs/stand_in_gpus.cc)
    target_link_libraries(print_memory PRIVATE dyno_model)
  endif()
endif()

dyno_runtime(faulty_runtime cpu "${CMAKE_CURRENT_BINARY_DIR}/faulty-runtime"
             SOURCES support/faulty_runtime.cc)

# The program with one more source file, which defines a backend. It lies beside the real one, so
# that it finds the same runtimes.
add_executable(llm-dyno-with-added-backend ../src/commands/main.cc support/added_backend.cc)
target_link_libraries(llm-dyno-with-added-backend PRIVATE dyno_commands)
set_target_properties(llm-dyno-with-added-backend PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")

# The program as a user runs it.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
function(dyno_command_test name label)
  add_test(NAME commands.${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/commands"
           COMMAND Python3::Interpreter -B run_tests.py test_${name})
  set_tests_properties(commands.${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77
    ENVIRONMENT "DYNO_BUILD=${CMAKE_BINARY_DIR};DYNO_TEST_CACHE=${test_cache}")
endfunction()
# Under the sanitizers run those that read files and streams from outside.
foreach(name corpus finding_models fingerprint import runtimes servers)
  dyno_command_test(${name} commands)
endforeach()
dyno_command_test(hub commands)
foreach(name llama_runtime with_llama_cpp with_servers)
  dyno_command_test(${name} peer)
endforeach()
dyno_command_test(busy_machine release-only)
dyno_command_test(clean release-only)
dyno_command_test(privacy release-only)
# These keep every core busy.
set_tests_properties(commands.busy_machine commands.llama_runtime commands.with_servers
                     PROPERTIES PROCESSORS 2)
foreach(name bench bisect comparing cuda examples help kernels layouts memory models predict processes
        published_speeds report saved_files settings_search stored_formats sweeps tuning workers)
  dyno_command_test(${name} release-only)
endforeach()
dyno_command_test(added_backend release-only)
dyno_command_test(traffic release-only)
dyno_command_test(gpu_ceilings release-only)
dyno_command_test(setup release-only)
dyno_command_test(swept_backends release-only)
dyno_command_test(llama_bench release-only)
# The longest start first, so that none is left running alone at the end.
set_tests_properties(commands.workers commands.with_llama_cpp PROPERTIES COST 100)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT DYNO_SANITIZE)
  add_library(faulty_disk MODULE support/faulty_disk.cc)
  target_link_libraries(faulty_disk PRIVATE ${CMAKE_DL_LIBS})
  add_library(nvidia-ml MODULE support/stand_in_nvml.cc)
  set_target_properties(nvidia-ml PROPERTIES SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY nvml)
  foreach(name durability energy limits package plugin plugin_setup)
    dyno_command_test(${name} release-only)
  endforeach()
  foreach(name plugin_architectures plugin_beside_gpu with_plugin)
    dyno_command_test(${name} peer)
    set_tests_properties(commands.${name} PROPERTIES PROCESSORS 2)
  endforeach()
  dyno_command_test(memory_oracle peer)
  dyno_command_test(quants peer)
  set_tests_properties(commands.package PROPERTIES COST 100)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  dyno_command_test(portability release-only)
endif()
