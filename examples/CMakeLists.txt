# These examples are built against an installed llm-dyno:
#   cmake --install build --prefix PREFIX
#   cmake -S examples -B FOLDER -DCMAKE_PREFIX_PATH=PREFIX && cmake --build FOLDER
cmake_minimum_required(VERSION 3.25)
project(llm-dyno-examples LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(llm-dyno 0.1 REQUIRED)

add_executable(own_kernel own_kernel.cc)
target_link_libraries(own_kernel PRIVATE llm-dyno::tuner)

add_executable(embed_engine embed_engine.cc)
target_link_libraries(embed_engine PRIVATE llm-dyno::engine)
