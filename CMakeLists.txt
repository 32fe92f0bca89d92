cmake_minimum_required(VERSION 3.21)
project(flybots LANGUAGES CXX)

option(FLYBOTS_PYTHON "Build the extension modules" ON)
option(FLYBOTS_TESTS "Build the C++ tests (needs GoogleTest)" OFF)
option(FLYBOTS_BENCHMARKS "Build the C++ benchmarks (needs Google Benchmark)" OFF)
option(FLYBOTS_PORTABLE "Build every backend at full speed, as a wheel for others needs" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(FLYBOTS_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  # Last on the search path comes the Eigen that pip fetched as a build requirement.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(p + '/cmeel.prefix' for p in sys.path))"
    OUTPUT_VARIABLE cmeel_prefixes OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${cmeel_prefixes})
endif()

add_subdirectory(cpp)
if(FLYBOTS_PYTHON)
  add_subdirectory(bindings)
endif()
enable_testing()
if(FLYBOTS_TESTS)
  add_subdirectory(tests/cpp)
endif()
if(FLYBOTS_BENCHMARKS)
  add_subdirectory(bench/cpp)
endif()
