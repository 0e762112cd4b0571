# The targets are plain functions, so that every build of the tests can replay them.
add_library(fuzz_targets STATIC gguf_target.cc import_target.cc protocol_target.cc
            stream_target.cc tokenizer_target.cc)
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC dyno_backends dyno_engine dyno_commands)
target_compile_options(fuzz_targets PRIVATE -O0)

# Other builds declare it only for clang-tidy.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
