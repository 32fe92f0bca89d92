find_package(pybind11 2.12 CONFIG REQUIRED)

# The bindings see only flybots/api, so they are compiled once and linked with each backend.
add_library(flybots_bindings OBJECT
  closed_loop.cpp descriptions.cpp geometry.cpp gradients.cpp module.cpp network.cpp options.cpp
  python_task.cpp rollouts.cpp simulator.cpp state.cpp)
target_link_libraries(flybots_bindings PRIVATE flybots::api pybind11::module)
set_target_properties(flybots_bindings PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(flybots_bindings PRIVATE $<$<CONFIG:Release>:-O2>)

function(add_core name backend)
  python_add_library(_core_${name} MODULE WITH_SOABI $<TARGET_OBJECTS:flybots_bindings>)
  target_link_libraries(_core_${name} PRIVATE flybots::${backend})
  install(TARGETS _core_${name} DESTINATION flybots)
endfunction()

foreach(backend IN LISTS FLYBOTS_BACKENDS)
  add_core(${backend} ${backend})
endforeach()
# Python loads this module first, to ask what the CPU can run.
if(NOT "baseline" IN_LIST FLYBOTS_BACKENDS)
  add_core(baseline reference)
endif()
