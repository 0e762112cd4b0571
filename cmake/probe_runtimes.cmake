# Builds the runtimes that only probe a GPU: metal on macOS, and vulkan elsewhere.
set(runtimes_folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes")

# Elsewhere than on macOS, this target exists only for clang-tidy.
add_library(dyno_metal OBJECT EXCLUDE_FROM_ALL src/runtimes/metal/main.cc)
target_link_libraries(dyno_metal PRIVATE dyno_runtime)
dyno_embed_text(dyno_metal metal_shaders.h kMetalShaders src/runtimes/metal/probe.metal)
if(APPLE)
  dyno_runtime(llm-dyno-metal metal "${runtimes_folder}/metal" SOURCES $<TARGET_OBJECTS:dyno_metal>)
  add_dependencies(llm-dyno llm-dyno-metal)
  return()
endif()
# Drivers keep memory until their process ends, which the leak sanitizer would report.
if(DYNO_SANITIZE)
  return()
endif()

find_program(DYNO_GLSLC glslc)
find_path(DYNO_VULKAN_HEADERS vulkan/vulkan_core.h)
if(DYNO_VULKAN_HEADERS)
  file(STRINGS "${DYNO_VULKAN_HEADERS}/vulkan/vulkan_core.h" has_vulkan_1_3 REGEX "define VK_VERSION_1_3")
endif()
if(NOT DYNO_GLSLC OR NOT has_vulkan_1_3)
  message(WARNING "Without glslc and the headers of Vulkan 1.3, there is no vulkan runtime to probe GPUs with.")
  return()
endif()

# The shaders take a moment to compile, so that is done now, where clang-tidy gets them too.
set(shader_source "${PROJECT_SOURCE_DIR}/src/runtimes/vulkan/probe.comp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${shader_source}")
set(shaders "#pragma once\n")
foreach(shader FILL READ FLOATS HALVES INTEGERS)
  execute_process(COMMAND "${DYNO_GLSLC}" --target-env=vulkan1.1 -Werror -D${shader} -mfmt=c -o - "${shader_source}"
                  OUTPUT_VARIABLE words COMMAND_ERROR_IS_FATAL ANY)
  string(APPEND shaders "inline constexpr uint32_t kShader${shader}[] = ${words};\n")
endforeach()
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/generated/probe_shaders.h" CONTENT "${shaders}")

dyno_runtime(llm-dyno-vulkan vulkan "${runtimes_folder}/vulkan"
             SOURCES src/runtimes/vulkan/main.cc src/runtimes/vulkan/vulkan_gpu.cc)
target_include_directories(llm-dyno-vulkan SYSTEM PRIVATE "${DYNO_VULKAN_HEADERS}" "${CMAKE_BINARY_DIR}/generated")
target_compile_definitions(llm-dyno-vulkan PRIVATE VK_NO_PROTOTYPES)
# Vulkan's structures are meant to be zero wherever they are not filled in.
target_compile_options(llm-dyno-vulkan PRIVATE -Wno-missing-field-initializers -O1)
add_dependencies(llm-dyno llm-dyno-vulkan)
