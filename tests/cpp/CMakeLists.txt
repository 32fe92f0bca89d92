find_package(GTest REQUIRED)
include(launcher.cmake)

# These see only flybots/api, so they are compiled once and linked against every backend.
add_library(flybots_api_tests OBJECT network_test.cpp parallel_test.cpp simulator_test.cpp)
target_link_libraries(flybots_api_tests PUBLIC flybots::api GTest::gtest_main)
set_target_properties(flybots_api_tests PROPERTIES UNITY_BUILD ON)

foreach(backend IN LISTS FLYBOTS_BACKENDS)
  set(target flybots_tests_${backend})
  add_executable(${target})
  target_link_libraries(${target} PRIVATE flybots_api_tests flybots::${backend})
  # These compare lanes with doubles, and `reference` has no lanes of its own. Its doubles can check
  # derivatives by differences.
  if(NOT backend STREQUAL "reference")
    target_sources(${target} PRIVATE
      gate_test.cpp math_test.cpp mixer_test.cpp physics_test.cpp random_test.cpp rows_test.cpp)
  else()
    target_sources(${target} PRIVATE derivative_test.cpp)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  add_backend_test(tests_${backend} ${backend} ${target})
endforeach()

if("baseline" IN_LIST FLYBOTS_BACKENDS)
  add_executable(flybots_flight flight.cpp)
  target_link_libraries(flybots_flight PRIVATE flybots::baseline)
endif()
