# Builds for arm64 macOS on Linux, with Zig's Clang, libc++ and system headers. It shows that the code
# compiles and links there. scripts/check-macos.sh prepares what it needs.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_CXX_COMPILER "$ENV{DYNO_ZIG};c++;-target;aarch64-macos.13.0")
# This math.h takes a part of float.h, after which this libc++ would never include the rest.
set(CMAKE_CXX_FLAGS_INIT "-D__need_float_float -D__need_infinity_nan -include float.h")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_CXX_ARCHIVE_CREATE "$ENV{DYNO_ZIG} ar qcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
set(CMAKE_INSTALL_NAME_TOOL false)
