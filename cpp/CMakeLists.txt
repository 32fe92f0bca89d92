# The simulator as a C++ library: one static library, flybots::<backend>, for each backend.
# Link a program against one of them only: their inline symbols have the same names.
cmake_minimum_required(VERSION 3.21)
project(flybots_core LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "flybots needs GCC or Clang, for their vector types. On Windows, use WSL.")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# `reference` steps one drone at a time in double precision. `baseline` is SSE2 or NEON.
set(all_backends baseline reference)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(PREPEND all_backends avx512 avx2)
endif()
option(FLYBOTS_PORTABLE "Build every backend at full speed, whatever this CPU runs" ON)
if(NOT FLYBOTS_PORTABLE AND NOT CMAKE_CROSSCOMPILING AND NOT DEFINED FLYBOTS_BACKENDS)
  try_run(failed compiled ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/runnable.cpp
    CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${CMAKE_CURRENT_SOURCE_DIR} CXX_STANDARD 20
    RUN_OUTPUT_VARIABLE runnable)
  if(compiled AND NOT failed)
    set(all_backends ${runnable})
  endif()
  # Only an older CPU than this would choose `baseline`, and `reference` can stand in for it there.
  if(compiled AND "avx2" IN_LIST all_backends AND NOT FLYBOTS_TESTS)
    list(REMOVE_ITEM all_backends baseline)
  endif()
endif()
set(FLYBOTS_BACKENDS "${all_backends}" CACHE STRING "The backends to build")
# Half the time to compile, for those that this CPU uses only if they are asked for by name.
if(NOT FLYBOTS_PORTABLE)
  set(spare_backends reference)
  if("avx2" IN_LIST FLYBOTS_BACKENDS AND "baseline" IN_LIST FLYBOTS_BACKENDS)
    list(APPEND spare_backends baseline)
  endif()
endif()
set(FLYBOTS_LIGHT "${spare_backends}" CACHE STRING "The backends to optimise only lightly")
message(STATUS "Backends: ${FLYBOTS_BACKENDS}. Optimised lightly: ${FLYBOTS_LIGHT}")
# The BF16 flag only admits intrinsics, which are used after a check of the CPU.
set(flags_avx512
  -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16 -mfma -mprefer-vector-width=512)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)  # GCC bug 105593
endif()
# Tuned for no CPU in particular, GCC copies a struct of lanes in pieces of 16 bytes, which stalls the
# loads that follow. This tuning admits no further instruction.
set(flags_avx2 -mavx2 -mfma -mtune=skylake-avx512)
# With no padding, a struct of doubles has its numbers where a struct of lanes has them.
set(flags_reference -DFLYBOTS_REFERENCE -DEIGEN_MAX_STATIC_ALIGN_BYTES=0)

option(FLYBOTS_WERROR "Treat warnings as errors" OFF)

find_package(Threads REQUIRED)
# An active conda environment's Eigen comes first. Elsewhere it takes two requests: Eigen 5 turns
# down one for 3.4, and 3.4.0 one for a range.
find_package(Eigen3 CONFIG QUIET PATHS $ENV{CONDA_PREFIX} NO_DEFAULT_PATH)
foreach(version 3.4...<6 3.4)
  if(NOT Eigen3_FOUND)
    find_package(Eigen3 ${version} CONFIG QUIET)
  endif()
endforeach()
if(NOT Eigen3_FOUND)
  message(FATAL_ERROR "flybots needs Eigen 3.4 or 5, such as libeigen3-dev or conda-forge's eigen")
endif()
message(STATUS "Eigen ${Eigen3_VERSION} from ${Eigen3_DIR}")

# By default GCC spends a tenth of its time on collecting garbage. This is in kB.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1000000>)

# The headers in flybots/api, and what is the same for every backend.
add_library(flybots_api STATIC
  flybots/api/backends.cpp flybots/api/layout.cpp flybots/api/options.cpp
  flybots/support/parallel.cpp)
add_library(flybots::api ALIAS flybots_api)
target_include_directories(flybots_api PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(flybots_api PUBLIC cxx_std_20)
target_link_libraries(flybots_api PUBLIC Threads::Threads)
if(FLYBOTS_WERROR)
  set(warnings -Wall -Wextra -Wshadow -Werror)
endif()
target_compile_options(flybots_api PUBLIC ${warnings})
set(targets flybots_api)

# The stages' derivatives are generated from their templates. A cross build runs this program
# through CMAKE_CROSSCOMPILING_EMULATOR, or takes another build's.
set(FLYBOTS_GENERATED "" CACHE PATH "cpp/generated of another build of these very sources")
if(FLYBOTS_GENERATED)
  set(generated ${FLYBOTS_GENERATED})
else()
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  add_executable(flybots_derive derive/main.cpp)
  target_link_libraries(flybots_derive PRIVATE Eigen3::Eigen)
  target_include_directories(flybots_derive PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_features(flybots_derive PRIVATE cxx_std_20)
  target_compile_options(flybots_derive PRIVATE
    ${warnings} -O0 -fno-sanitize=all -DEIGEN_MAX_STATIC_ALIGN_BYTES=0)
  target_link_options(flybots_derive PRIVATE -fno-sanitize=all)
  add_custom_command(
    OUTPUT ${generated}/derivatives.hpp ${generated}/derivatives.cpp
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
    COMMAND flybots_derive ${generated}/derivatives.hpp ${generated}/derivatives.cpp
    DEPENDS flybots_derive)
endif()
add_custom_target(flybots_derivatives DEPENDS ${generated}/derivatives.hpp)

foreach(backend IN LISTS FLYBOTS_BACKENDS)
  add_library(flybots_${backend} STATIC
    flybots/engine/extension.cpp
    flybots/engine/fleet.cpp
    flybots/engine/observe.cpp
    flybots/engine/programs.cpp
    flybots/engine/restart.cpp
    flybots/engine/rivals.cpp
    flybots/engine/settings.cpp
    flybots/engine/step.cpp
    flybots/geometry/course.cpp
    flybots/geometry/queries.cpp
    flybots/geometry/random_track.cpp
    flybots/networks/network.cpp
    flybots/networks/pilot.cpp
    flybots/planning/path_follower.cpp
    flybots/planning/reference_path.cpp
    flybots/planning/route.cpp
    flybots/rollout/bptt.cpp
    flybots/rollout/closed_loop.cpp
    flybots/rollout/episodes.cpp
    flybots/rollout/simulator.cpp
    flybots/rollout/stepper.cpp
    flybots/rollout/unroll.cpp
    flybots/sensors/raster.cpp
    flybots/simd/storage.cpp
    flybots/tasks/goal_task.cpp
    flybots/tasks/race.cpp
    flybots/tasks/race_cost.cpp
    flybots/tasks/race_observation.cpp
    flybots/tasks/race_sensors.cpp
    flybots/tasks/race_start.cpp
    flybots/tasks/trajectory.cpp
    ${generated}/derivatives.cpp)
  add_library(flybots::${backend} ALIAS flybots_${backend})
  add_dependencies(flybots_${backend} flybots_derivatives)
  target_include_directories(flybots_${backend} SYSTEM PUBLIC ${generated})
  target_link_libraries(flybots_${backend} PUBLIC flybots_api Eigen3::Eigen)
  target_compile_options(flybots_${backend} PUBLIC
    ${flags_${backend}} -ffp-contract=fast -fno-math-errno -fno-trapping-math)
  if(backend IN_LIST FLYBOTS_LIGHT)
    # Renaming [[gnu::flatten]] turns off the forced inlining, which takes most of the time.
    target_compile_options(flybots_${backend} PUBLIC $<$<CONFIG:Release>:-O1> -Dflatten=hot
      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # at -O1 it misjudges Eigen 5
  else()
    # Unless Eigen's expressions are inlined early, GCC leaves their temporaries in memory.
    target_compile_options(flybots_${backend} PRIVATE
      $<$<CXX_COMPILER_ID:GNU>:--param=early-inlining-insns=200>)
  endif()
  # One translation unit parses Eigen once, which halves the time to install.
  set_target_properties(flybots_${backend} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  list(APPEND targets flybots_${backend})
endforeach()

set_target_properties(${targets} PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
