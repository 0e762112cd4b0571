# The same tests run on an emulation, under the sanitizers, and on a real GPU.
set(shared_tests forward_test.cc kernels_test.cc)

set(emulation emulation/blas.cc emulation/blocks.cc emulation/kernels.cc emulation/runtime.cc)
add_library(cuda_emulation OBJECT EXCLUDE_FROM_ALL ${emulation})
target_include_directories(cuda_emulation PRIVATE ..)
target_link_libraries(cuda_emulation PRIVATE dyno_kernels dyno_cuda_headers)
# A GPU faults on a load that is not aligned. Checks of each index would be slow to compile, and the
# address sanitizer makes them anyway.
target_compile_options(cuda_emulation PRIVATE -O1 -fno-strict-aliasing
  "$<$<BOOL:${DYNO_SANITIZE}>:-fsanitize=alignment;-fno-sanitize-address-use-after-scope>")

if(DYNO_SANITIZE)
  dyno_test(cuda SOURCES ${shared_tests} counts_test.cc driver_test.cc LIBRARIES dyno_cuda cuda_emulation)
  return()
endif()

# This target exists only so that clang-tidy sees the files.
add_library(cuda_driver_test OBJECT EXCLUDE_FROM_ALL counts_test.cc driver_test.cc)
target_link_libraries(cuda_driver_test PRIVATE test_support dyno_cuda)

# These two need a GPU, and go into the bundle.
add_executable(gpu-tests ${shared_tests} overlap_test.cc)
add_executable(gpu-targets targets.cc)
target_link_libraries(gpu-tests PRIVATE test_support)
foreach(target gpu-tests gpu-targets)
  target_link_libraries(${target} PRIVATE dyno_cuda dyno_cuda_kernels)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
if(gpu_is_visible)
  add_test(NAME gpu COMMAND gpu-tests)
endif()

add_custom_target(cuda-bundle VERBATIM USES_TERMINAL
  COMMAND "${PROJECT_SOURCE_DIR}/scripts/pack-cuda-bundle.sh" "${CMAKE_BINARY_DIR}" "${CMAKE_BINARY_DIR}/llm-dyno-cuda.tar.gz")
add_dependencies(cuda-bundle llm-dyno llm-dyno-cuda gpu-tests gpu-targets)
