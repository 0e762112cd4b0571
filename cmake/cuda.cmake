# Builds the CUDA runtime and its tests. docs/cuda.md says when they are built.
set(DYNO_CUDA AUTO CACHE STRING "Build the CUDA runtime: ON, OFF, or AUTO for where a GPU is visible, and in CI")
set(DYNO_CUDA_ARCHITECTURES "" CACHE STRING
    "Compute capabilities to compile for, in rising order; by default this machine's. The driver translates the last for newer GPUs")
option(DYNO_CUDA_PORTABLE "Compile the CUDA kernels for all common cards, as packages do" OFF)
set(DYNO_NVCC "" CACHE FILEPATH "The nvcc to try first")
include(cmake/cuda_architectures.cmake)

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

execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/install-cuda.sh" --find "${DYNO_NVCC}"
                OUTPUT_VARIABLE nvcc OUTPUT_STRIP_TRAILING_WHITESPACE)
if(nvcc)
  file(REAL_PATH "${nvcc}/../.." toolkit)
  file(GLOB toolkit_targets "${toolkit}/targets/*-linux")
  set(in_toolkit HINTS ${toolkit_targets} "${toolkit}" PATH_SUFFIXES include lib64 lib NO_CACHE)
  find_path(cuda_headers cublasLt.h ${in_toolkit})
  find_library(cudart cudart_static ${in_toolkit})
  find_library(cublaslt cublasLt ${in_toolkit})
endif()
if(NOT (cuda_headers AND cudart AND cublaslt))
  set(severity FATAL_ERROR)
  if(cuda_choice STREQUAL "AUTO")
    set(severity WARNING)
  endif()
  message(${severity} "The cuda runtime and its tests need nvcc and cuBLASLt of CUDA 12.3 or newer, and no "
          "newer than the driver's major version. Put such an nvcc on PATH, or run "
          "scripts/install-cuda.sh; or leave them out with -DDYNO_CUDA=OFF.")
  return()
endif()
file(STRINGS "${cuda_headers}/cuda_runtime_api.h" toolkit_version REGEX "^#define CUDART_VERSION")
string(REGEX MATCH "[0-9]+" toolkit_version "${toolkit_version}")
dyno_cuda_architectures("${nvcc}" architectures)

add_library(dyno_cuda_headers INTERFACE)
target_include_directories(dyno_cuda_headers SYSTEM INTERFACE "${cuda_headers}")

# This library holds the CUDA code that runs on the CPU. It links either with the real kernels and
# libraries, or with the tests' emulation of them.
file(GLOB host_sources CONFIGURE_DEPENDS src/compute/engine/cuda/*.cc src/runtimes/cuda/cuda_*.cc)
add_library(dyno_cuda STATIC ${host_sources})
target_link_libraries(dyno_cuda PUBLIC dyno_runtime dyno_cuda_headers)
dyno_kernel_set(cuda_kernel_set FOLDERS kernels/cuda engine/cuda BUILT_WITH ${toolkit_version} ${architectures})
target_compile_definitions(dyno_cuda PRIVATE DYNO_CUDA_KERNEL_SET="${cuda_kernel_set}")

if(NOT DYNO_SANITIZE)
  set(nvcc_options -std=c++20 -O2 --threads 0 -Xcompiler=-fPIE,-Wall,-Wextra -ccbin "${CMAKE_CXX_COMPILER}"
      -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(DYNO_WARNINGS_AS_ERRORS)
    list(APPEND nvcc_options -Werror all-warnings)
  endif()
  foreach(architecture IN LISTS architectures)
    list(APPEND nvcc_options -gencode arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET architectures -1 newest)
  list(APPEND nvcc_options -gencode arch=compute_${newest},code=compute_${newest})
  # The driver cannot translate PTX for an older card, and the B200 and Thor lie between 9.0 and 12.0.
  if("90" IN_LIST architectures AND newest GREATER 90)
    list(APPEND nvcc_options -gencode arch=compute_90,code=compute_90)
  endif()

  # nvcc is run by a custom command, because enabling CMake's CUDA language would slow every
  # configure step and pass the C++ compiler's flags to nvcc.
  set(kernels_object "${CMAKE_BINARY_DIR}/cuda_kernels.o")
  add_custom_command(OUTPUT "${kernels_object}" VERBATIM
    COMMAND "${nvcc}" ${nvcc_options} "-I${PROJECT_SOURCE_DIR}/src" -MD -MF "${kernels_object}.d"
            -c "${PROJECT_SOURCE_DIR}/src/compute/kernels/cuda/kernels.cu" -o "${kernels_object}"
    DEPFILE "${kernels_object}.d" COMMENT "Compiling the CUDA kernels")
  add_library(dyno_cuda_kernels STATIC "${kernels_object}")
  set_target_properties(dyno_cuda_kernels PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(dyno_cuda_kernels PUBLIC "${cublaslt}" "${cudart}" Threads::Threads ${CMAKE_DL_LIBS} rt)

  set(cuda_folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes/cuda")
  dyno_runtime(llm-dyno-cuda cuda "${cuda_folder}" SOURCES src/runtimes/cuda/main.cc)
  target_link_libraries(llm-dyno-cuda PRIVATE dyno_cuda dyno_cuda_kernels)
  # Under AUTO the Makefile builds it apart, so that an nvcc that fails leaves the rest working.
  if(NOT cuda_choice STREQUAL "AUTO")
    add_dependencies(llm-dyno llm-dyno-cuda)
  endif()
endif()
dyno_forbid_layers(llm-dyno cuda cuda_kernels)

if(DYNO_TESTS)
  add_subdirectory(tests/cuda)
endif()
