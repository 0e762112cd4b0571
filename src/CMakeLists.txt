if(DYNO_SANITIZE_THREADS OR DYNO_FUZZ)
  # Kernels start no threads and parse nothing, and work is divided alike for all of them.
  add_compile_definitions(DYNO_REFERENCE_ONLY)
elseif(platform_arch STREQUAL "x86_64")
  set(simd_sources cpu/avx2.cc cpu/avx_vnni.cc cpu/avx512.cc)
elseif(platform_arch STREQUAL "aarch64")
  set(simd_sources cpu/neon.cc cpu/i8mm.cc)
endif()

# Only these files may use more than the architecture's baseline, and they are optimized in every
# build: unoptimized, their register tiles are too slow even to test.
set(simd_options -O3 -ffp-contract=fast -fno-math-errno -falign-loops=32)
if(DYNO_SANITIZE)
  # Checks on each index of an unrolled tile would take many minutes to compile.
  set(simd_options -O1 -fno-sanitize=bounds -fno-sanitize-address-use-after-scope)
endif()
set(avx2_options ${simd_options} -mavx2 -mfma -mf16c)
set_property(SOURCE kernels/cpu/avx2.cc kernels/cpu/avx_vnni.cc PROPERTY COMPILE_OPTIONS
             ${avx2_options})
set_property(SOURCE kernels/cpu/avx512.cc PROPERTY COMPILE_OPTIONS ${avx2_options}
             -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set_property(SOURCE kernels/cpu/neon.cc PROPERTY COMPILE_OPTIONS ${simd_options}
             -march=armv8.2-a+dotprod)
set_property(SOURCE kernels/cpu/i8mm.cc PROPERTY COMPILE_OPTIONS ${simd_options}
             -march=armv8.2-a+dotprod+i8mm)

dyno_layer(base
  SOURCES child_process.cc clock.cc echoed_secret.cc environment.cc files.cc interrupt.cc
          local_port.cc mapped_file.cc page_buffer.cc progress.cc secrets.cc
          system_${platform_system}.cc text.cc text_file.cc units.cc
  LIBRARIES fmt::fmt Threads::Threads)

if(NOT DYNO_ENGINE_ONLY)
  target_sources(dyno_base PRIVATE base/download.cc base/http.cc base/json.cc
                 base/retry_after.cc base/sha256.cc)
  target_link_libraries(dyno_base PUBLIC nlohmann_json::nlohmann_json
                        PRIVATE CURL::libcurl OpenSSL::Crypto)
  # A unit of their own in any build, so that runtimes, which use none of it, load neither library.
  set_source_files_properties(base/download.cc base/http.cc
                              base/retry_after.cc base/sha256.cc PROPERTIES
                              SKIP_UNITY_BUILD_INCLUSION ON)

  dyno_layer(measure
    SOURCES comparison.cc device_figures.cc result.cc result_json.cc series.cc statistics.cc
    USES base)
  dyno_layer(protocol SOURCES manifest.cc messages.cc USES measure)
  dyno_layer(formats
    SOURCES bench_columns.cc bench_log.cc bench_rows.cc bench_tables.cc failure_signs.cc
            gpu_listings.cc import_formats.cc llama_bench_json.cc log_name.cc mesh_llm.cc
            plain_text.cc printed_json.cc row_placement.cc run_evidence.cc spelled_numbers.cc
            toml_file.cc readers/compare_llama_bench.cc readers/llama_bench.cc
            readers/llama_benchy.cc readers/llama_timings.cc readers/ollama_verbose.cc
            readers/vllm_throughput.cc
    USES measure LIBRARIES tomlplusplus::tomlplusplus)
  dyno_layer(hardware
    SOURCES activity.cc cgroup.cc fingerprint.cc gpu_drm.cc gpu_names.cc gpu_ratings.cc
            gpu_survey.cc load.cc load_watch.cc processes.cc survey.cc thread_placement.cc
    USES measure LIBRARIES PkgConfig::hwloc)
endif()

dyno_layer(model
  SOURCES attention_layout.cc cost.cc engine_support.cc foreign_files.cc
          gguf_header.cc gguf_metadata.cc gguf_model.cc gguf_writer.cc
          half.cc kernel_case.cc lora_adapter.cc model_shape.cc quantization_mix.cc
          quantize.cc random_weights.cc synthetic.cc synthetic_vocabulary.cc tensor_type.cc
  USES base)
dyno_layer(kernels
  SOURCES instruction_sets.cc reference/reference.cc cpu/thread_pool.cc ${simd_sources}
  USES model)
dyno_layer(tuner SOURCES plans.cc USES base)
target_include_directories(dyno_tuner PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
dyno_layer(engine
  SOURCES architecture.cc page_table.cc plan_book.cc requests.cc rope_table.cc transformer.cc
          weights.cc cases/attention_case.cc cases/device_case.cc cases/experts_case.cc
          cases/product_case.cc cases/row_cases.cc cases/stored_matrix.cc
          cpu/attention.cc cpu/candidates.cc cpu/cpu_device.cc cpu/feed_forward.cc
          cpu/packed_matrix.cc cpu/plans.cc cpu/prepared_inputs.cc cpu/product_batch.cc
  USES kernels tuner)

if(DYNO_ENGINE_ONLY)
  return()
endif()

target_sources(dyno_model PRIVATE model/hugging_face.cc model/model_library.cc model/model_source.cc
               model/file_role.cc model/hub_access.cc model/model_lookup.cc model/remote_header.cc)
target_sources(dyno_tuner PRIVATE tuner/profile.cc tuner/race.cc tuner/tuner.cc)
target_link_libraries(dyno_tuner PRIVATE dyno_measure)
target_sources(dyno_engine PRIVATE
  engine/engine.cc engine/loaded_model.cc
  engine/tuning/cpu_target.cc engine/tuning/startup.cc engine/tuning/tensor_requests.cc
  engine/tuning/trials.cc
  engine/tokenizer/byte_pair_codec.cc engine/tokenizer/pair_merger.cc
  engine/tokenizer/sentence_piece_codec.cc engine/tokenizer/tokenizer.cc
  engine/tokenizer/vocabulary.cc engine/tokenizer/word_splitter.cc)
target_link_libraries(dyno_engine PUBLIC dyno_hardware PRIVATE PkgConfig::pcre2)
set_property(SOURCE engine/tuning/cpu_target.cc PROPERTY COMPILE_DEFINITIONS
             DYNO_KERNEL_SET="${kernel_set}")

dyno_layer(runtime
  SOURCES cpu_probe.cc cpu_provider.cc engine_service.cc kernel_service.cc memory_reader.cc model_case.cc
          scoring.cc server.cc tuning_service.cc
  USES engine hardware protocol)
target_compile_definitions(dyno_runtime PRIVATE DYNO_BUILD_TYPE="$<CONFIG>"
                           $<$<BOOL:${DYNO_SANITIZE}>:DYNO_SANITIZE>)
dyno_layer(backends
  SOURCES backend.cc llama_bench.cc llama_bench_command.cc llama_runtime.cc runtime_backend.cc
          runtime_catalog.cc runtime_identity.cc runtime_process.cc runtime_tuning.cc
          llama_bench_fit.cc
          engine_settings.cc plugin.cc servers/address.cc servers/ollama_header.cc
          servers/private_ollama.cc servers/ollama.cc servers/openai.cc servers/prompt_writer.cc
          servers/reply_checks.cc servers/reply_stream.cc servers/server_api.cc servers/server_backend.cc
          servers/reply_timing.cc servers/test_requests.cc
  USES formats hardware model protocol)
dyno_layer(store SOURCES database.cc old_runs.cc repair.cc result_store.cc schema.cc
  USES measure LIBRARIES SQLite::SQLite3)
dyno_layer(analysis
  SOURCES accuracy.cc disturbances.cc memory_check.cc roofline.cc stored_comparison.cc targets.cc
          targets_file.cc advice.cc calibration.cc engine_record.cc placement.cc prediction.cc
          backend_support.cc history.cc rig.cc speed_model.cc work_terms.cc
  USES formats hardware model protocol)
dyno_layer(runner
  SOURCES bandwidth_sampler.cc baseline.cc bench.cc bench_results.cc bench_rows.cc contender.cc evaluation.cc
          gpu_probe.cc hang_limit.cc import.cc
          kernel_bench.cc kernel_catalog.cc kernel_contender.cc kernel_plan.cc kernel_report.cc
          machine_lock.cc probe.cc rounds.cc run_recorder.cc sizing.cc tune.cc
          predict_models.cc
          checkup.cc predict.cc report.cc settings_choices.cc settings_race.cc settings_search.cc
          settings_recipe.cc
  USES analysis backends hardware store)
dyno_layer(sweep
  SOURCES background.cc cell_command.cc cell_run.cc cells.cc dry_run.cc folder.cc handshake.cc
          launch.cc models.cc old_logs.cc plan_file.cc plan_overrides.cc station.cc sweep.cc worker.cc
  USES runner)
include("${PROJECT_SOURCE_DIR}/cmake/report_assets.cmake")
dyno_layer(output
  SOURCES bench_page.cc cells.cc comparison_page.cc csv.cc kernels_page.cc markdown.cc
          model_page.cc probe_page.cc profile_page.cc render.cc side_pages.cc terminal.cc
          predict_page.cc settings_page.cc sweep_page.cc tune_page.cc
          anonymize.cc checkup_page.cc html.cc report_charts.cc
  USES measure model)
dyno_embed_report_assets(dyno_output "${CMAKE_CURRENT_SOURCE_DIR}/output/report")
dyno_layer(cli
  SOURCES bench.cc command_line.cc compare.cc flag_values.cc generate.cc kernels.cc measuring.cc
          model.cc probe.cc runs.cc runtime.cc show.cc import.cc sweep.cc tune.cc work_flags.cc
          checkup.cc exec.cc predict.cc report.cc reporting.cc manual_page.cc typed_words.cc
          clean.cc forget.cc
  USES output sweep LIBRARIES CLI11::CLI11)
set_property(SOURCE cli/command_line.cc PROPERTY COMPILE_DEFINITIONS
             DYNO_VERSION="${PROJECT_VERSION}")

# These compute nothing, and more optimizing would only double the time to build them.
foreach(layer protocol formats backends store analysis runner sweep output cli)
  target_compile_options(dyno_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

set(runtimes_folder "${CMAKE_BINARY_DIR}/lib/llm-dyno/runtimes")
dyno_runtime(llm-dyno-cpu cpu "${runtimes_folder}/cpu" SOURCES runtime/cpu_main.cc)

add_executable(llm-dyno cli/main.cc)
target_link_libraries(llm-dyno PRIVATE dyno_cli)
set_target_properties(llm-dyno PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
add_dependencies(llm-dyno llm-dyno-cpu)
if(llama_folder)
  dyno_llama_runtime(llm-dyno-llama "${llama_folder}" "${runtimes_folder}")
  set_target_properties(llm-dyno-llama PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
dyno_forbid_layers(llm-dyno kernels tuner engine runtime plugin)
