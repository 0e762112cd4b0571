set(x86_kernels "cpu/avx")
set(arm_kernels "cpu/(neon|i8mm)")
set(unused_kernels ${x86_kernels} ${arm_kernels})
if(DYNO_SANITIZE_THREADS OR DYNO_FUZZ)
  # Kernels start no threads and parse nothing, and work is divided alike for all of them.
  add_compile_definitions(DYNO_REFERENCE_ONLY)
elseif(platform_arch STREQUAL "x86_64")
  set(unused_kernels ${arm_kernels})
  # A sanitizer finds nothing in kernels that this processor cannot run, and they compile slowly.
  if(DYNO_SANITIZE AND EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo processor_flags REGEX "^flags" LIMIT_COUNT 1)
    if(NOT processor_flags MATCHES "avx512_vnni|avx_vnni")
      list(APPEND unused_kernels "cpu/avx(512|_vnni)")
      set_property(SOURCE compute/kernels/instruction_sets.cc PROPERTY COMPILE_DEFINITIONS DYNO_AVX2_ONLY)
    endif()
  endif()
elseif(platform_arch STREQUAL "aarch64")
  set(unused_kernels ${x86_kernels})
endif()

# Only these files may use more than the architecture's baseline, and they are optimized in every
# build: unoptimized, their register tiles are too slow even to test.
set(simd_options -O3 -ffp-contract=fast -fno-math-errno -falign-loops=32)
if(DYNO_SANITIZE)
  # Checks on each index of an unrolled tile would take many minutes to compile.
  set(simd_options -O1 -fno-sanitize=bounds -fno-sanitize-address-use-after-scope)
endif()
set(neon_target -march=armv8.2-a+dotprod+fp16)
set(i8mm_target ${neon_target}+i8mm)
if(CMAKE_BUILD_TYPE STREQUAL "LinkCheck")
  # This build is never run, and Zig knows processors only by name.
  set(simd_options)
  set(neon_target -mcpu=apple_m1)
  set(i8mm_target -mcpu=apple_m2)
endif()
set(avx2_options ${simd_options} -mavx2 -mfma -mf16c)
set(simd compute/kernels/cpu)
set_property(SOURCE ${simd}/avx2.cc ${simd}/avx2_matmul.cc ${simd}/avx_vnni.cc
             PROPERTY COMPILE_OPTIONS ${avx2_options})
set_property(SOURCE ${simd}/avx512.cc ${simd}/avx512_matmul.cc PROPERTY COMPILE_OPTIONS
             ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set_property(SOURCE ${simd}/neon.cc ${simd}/neon_matmul.cc PROPERTY COMPILE_OPTIONS ${simd_options} ${neon_target}
             # GCC would hoist a tile's loads until its sums no longer fit in registers.
             $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set_property(SOURCE ${simd}/i8mm.cc PROPERTY COMPILE_OPTIONS ${simd_options} ${i8mm_target})

# An engine-only build has no library but fmt, and leaves out the files that need one.
if(DYNO_ENGINE_ONLY)
  set(hosted_base "json|sha256|text_file|unicode|os/encodings")
  set(hosted_tuner "profile|race|tuner")
  set(hosted_engine "engine|loaded_model|tuning/|tokenizer/")
endif()

set(other_systems os/system_darwin os/system_linux)
list(REMOVE_ITEM other_systems os/system_${platform_system})
dyno_layer(base EXCEPT net/ ${other_systems} ${hosted_base}
           LIBRARIES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
dyno_layer(stats USES base)
dyno_layer(model EXCEPT library/ USES base)
dyno_layer(threads FOLDER compute/threads USES base)
dyno_layer(kernels FOLDER compute/kernels EXCEPT ${unused_kernels} USES model threads)
dyno_layer(tuner FOLDER compute/tuner EXCEPT ${hosted_tuner} USES stats)
target_include_directories(dyno_tuner PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
dyno_layer(ops FOLDER compute/ops USES kernels tuner)
dyno_layer(engine FOLDER compute/engine EXCEPT cuda/ ${hosted_engine} USES ops)
if(DYNO_ENGINE_ONLY)
  return()
endif()

target_link_libraries(dyno_base PUBLIC nlohmann_json::nlohmann_json
                      PRIVATE Iconv::Iconv OpenSSL::Crypto PkgConfig::utf8proc)
# Runtimes call none of these files. Outside the unity build they are not linked into a runtime,
# which then loads neither OpenSSL nor utf8proc.
set_source_files_properties(base/sha256.cc base/unicode.cc protocol/manifest.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
dyno_layer(net FOLDER base/net USES base LIBRARIES CURL::libcurl)
dyno_layer(results USES stats)
dyno_layer(protocol USES results)
dyno_layer(hardware USES results LIBRARIES PkgConfig::hwloc)
include("${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
dyno_embed_text(dyno_hardware device_table_text.h kDeviceTable hardware/devices.csv)

target_link_libraries(dyno_engine PUBLIC dyno_hardware PRIVATE PkgConfig::pcre2)
set_property(SOURCE compute/engine/tuning/cpu_target.cc PROPERTY COMPILE_DEFINITIONS
             DYNO_KERNEL_SET="${kernel_set}")
dyno_layer(runtime FOLDER runtimes EXCEPT cuda/ llama/ metal/ vulkan/ cpu/main USES engine hardware protocol)
target_compile_definitions(dyno_runtime PRIVATE DYNO_BUILD_TYPE="$<CONFIG>"
                           $<$<BOOL:${DYNO_SANITIZE}>:DYNO_SANITIZE>)

dyno_layer(store USES results LIBRARIES SQLite::SQLite3)
dyno_layer(library FOLDER model/library USES model net)
dyno_layer(formats USES results LIBRARIES tomlplusplus::tomlplusplus)
dyno_layer(backends USES formats hardware library protocol)
dyno_embed_text(dyno_backends launch_scripts.h kSupervisorSource backends/launch/supervisor.sh
                kInspectorSource backends/launch/inspector.sh)
# A kind of backend registers itself and nothing names it, so the linker must be given every object.
target_link_libraries(dyno_backends INTERFACE $<TARGET_OBJECTS:dyno_backends>)
set_property(SOURCE backends/plugin/plugin_store.cc PROPERTY COMPILE_DEFINITIONS
             DYNO_VERSION="${PROJECT_VERSION}")
dyno_layer(analysis USES backends)
dyno_embed_text(dyno_analysis prediction_tables.h
                kSpeedFactorTable analysis/prediction/speed_factors.csv
                kSpeedBandTable analysis/prediction/speed_bands.csv
                kCatalogueTable analysis/prediction/catalogue.csv)
dyno_layer(measure USES analysis backends store)
dyno_layer(render USES results)
dyno_layer(commands EXCEPT main USES measure render LIBRARIES CLI11::CLI11)
dyno_embed_text(dyno_commands scored_text.h kScoredText commands/bench/scored_text.txt)
dyno_embed_text(dyno_commands traffic_phrases.h kTrafficPhrases commands/traffic/workloads/phrases.txt)
dyno_unit_per_folder(commands TOGETHER bisect checkup clean compare exec generate import model probe
                     report runs runtime)
include("${PROJECT_SOURCE_DIR}/cmake/report_assets.cmake")
dyno_embed_report_assets(dyno_commands "${CMAKE_CURRENT_SOURCE_DIR}/commands/report/assets")
set_property(SOURCE commands/common/command_line.cc PROPERTY COMPILE_DEFINITIONS
             DYNO_VERSION="${PROJECT_VERSION}")

# These compute nothing, and more optimizing would only double the time to build them.
foreach(layer net protocol store library formats backends analysis measure render commands)
  target_compile_options(dyno_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
# The commands are several units, and all include these.
target_precompile_headers(dyno_commands PRIVATE <filesystem> <fmt/format.h> <nlohmann/json.hpp>)

set(runtimes_folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes")
dyno_runtime(llm-dyno-cpu cpu "${runtimes_folder}/cpu" SOURCES runtimes/cpu/main.cc)

add_executable(llm-dyno commands/main.cc)
target_link_libraries(llm-dyno PRIVATE dyno_commands)
set_target_properties(llm-dyno PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
add_dependencies(llm-dyno llm-dyno-cpu)
if(llama_folder)
  dyno_llama_runtime(llm-dyno-llama "${llama_folder}" "${runtimes_folder}")
  set_target_properties(llm-dyno-llama PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
dyno_forbid_layers(llm-dyno threads kernels tuner engine runtime plugin)
