# Builds the CUDA runtime and its tests. docs/cuda.md says when they are built.
set(DYNO_CUDA AUTO CACHE STRING "Build the CUDA runtime: ON, OFF, or AUTO for where a GPU is visible, and in CI")
set(DYNO_CUDA_ARCHITECTURES "80;90" CACHE STRING
    "Compute capabilities to compile for, in rising order. The driver translates the last for newer GPUs")

if(EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)
  set(gpu_is_visible ON)
endif()
string(TOUPPER "${DYNO_CUDA}" cuda_choice)
if(cuda_choice STREQUAL "AUTO" AND "$ENV{CI}" STREQUAL "true" AND NOT APPLE)
  set(cuda_choice ON)
endif()
# A sanitizer build tests the kernels in emulation, which needs CUDA's headers but no GPU.
if(NOT cuda_choice OR (cuda_choice STREQUAL "AUTO" AND NOT gpu_is_visible AND NOT DYNO_SANITIZE))
  return()
endif()

find_program(DYNO_NVCC nvcc PATHS /usr/local/cuda/bin "${test_cache}/cuda/bin" DOC "nvcc of CUDA 12.3 or newer")
if(DYNO_NVCC)
  file(REAL_PATH "${DYNO_NVCC}/../.." toolkit)
  file(GLOB toolkit_targets "${toolkit}/targets/*-linux")
  find_path(DYNO_CUDA_HEADERS cublasLt.h HINTS ${toolkit_targets} "${toolkit}" PATH_SUFFIXES include)
  find_library(DYNO_CUDART cudart_static HINTS ${toolkit_targets} "${toolkit}" PATH_SUFFIXES lib64 lib)
  find_library(DYNO_CUBLASLT cublasLt HINTS ${toolkit_targets} "${toolkit}" PATH_SUFFIXES lib64 lib)
endif()
set(toolkit_version 0)
if(DYNO_CUDA_HEADERS AND DYNO_CUDART AND DYNO_CUBLASLT)
  file(STRINGS "${DYNO_CUDA_HEADERS}/cuda_runtime_api.h" toolkit_version REGEX "^#define CUDART_VERSION")
  string(REGEX MATCH "[0-9]+" toolkit_version "${toolkit_version}")
endif()
# CUDA graphs support overlapping launches (programmatic dependent launch) from 12.3 on.
if(toolkit_version LESS 12030)
  set(severity FATAL_ERROR)
  if(cuda_choice STREQUAL "AUTO")
    set(severity WARNING)
  endif()
  message(${severity} "The cuda runtime and its tests need nvcc and cuBLASLt of CUDA 12.3 or newer. Put "
          "nvcc on PATH, or run scripts/install-cuda.sh; or leave them out with -DDYNO_CUDA=OFF.")
  return()
endif()

add_library(dyno_cuda_headers INTERFACE)
target_include_directories(dyno_cuda_headers SYSTEM INTERFACE "${DYNO_CUDA_HEADERS}")

# This library holds the CUDA code that runs on the CPU. It links either with the real kernels and
# libraries, or with the tests' emulation of them.
file(GLOB host_sources CONFIGURE_DEPENDS src/compute/engine/cuda/*.cc src/runtimes/cuda/cuda_*.cc)
add_library(dyno_cuda STATIC ${host_sources})
target_link_libraries(dyno_cuda PUBLIC dyno_runtime dyno_cuda_headers)
dyno_kernel_set(cuda_kernel_set FOLDERS kernels/cuda engine/cuda BUILT_WITH ${toolkit_version} ${DYNO_CUDA_ARCHITECTURES})
target_compile_definitions(dyno_cuda PRIVATE DYNO_CUDA_KERNEL_SET="${cuda_kernel_set}")

if(NOT DYNO_SANITIZE)
  set(nvcc_options -std=c++20 -O2 -Xcompiler=-fPIE,-Wall,-Wextra -ccbin "${CMAKE_CXX_COMPILER}"
      -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(DYNO_WARNINGS_AS_ERRORS)
    list(APPEND nvcc_options -Werror all-warnings)
  endif()
  foreach(architecture IN LISTS DYNO_CUDA_ARCHITECTURES)
    list(APPEND nvcc_options -gencode arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET DYNO_CUDA_ARCHITECTURES -1 newest)
  list(APPEND nvcc_options -gencode arch=compute_${newest},code=compute_${newest})

  # nvcc is run by a custom command, because enabling CMake's CUDA language would slow every
  # configure step and pass the C++ compiler's flags to nvcc.
  set(kernels_object "${CMAKE_BINARY_DIR}/cuda_kernels.o")
  add_custom_command(OUTPUT "${kernels_object}" VERBATIM
    COMMAND "${DYNO_NVCC}" ${nvcc_options} "-I${PROJECT_SOURCE_DIR}/src" -MD -MF "${kernels_object}.d"
            -c "${PROJECT_SOURCE_DIR}/src/compute/kernels/cuda/kernels.cu" -o "${kernels_object}"
    DEPFILE "${kernels_object}.d" COMMENT "Compiling the CUDA kernels")
  add_library(dyno_cuda_kernels STATIC "${kernels_object}")
  set_target_properties(dyno_cuda_kernels PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(dyno_cuda_kernels PUBLIC "${DYNO_CUBLASLT}" "${DYNO_CUDART}" Threads::Threads ${CMAKE_DL_LIBS} rt)

  set(cuda_folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes/cuda")
  dyno_runtime(llm-dyno-cuda cuda "${cuda_folder}" SOURCES src/runtimes/cuda/main.cc)
  target_link_libraries(llm-dyno-cuda PRIVATE dyno_cuda dyno_cuda_kernels)
  add_dependencies(llm-dyno llm-dyno-cuda)
endif()
dyno_forbid_layers(llm-dyno cuda cuda_kernels)

if(DYNO_TESTS)
  add_subdirectory(tests/cuda)
endif()
