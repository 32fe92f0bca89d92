# add_backend_test(NAME BACKEND TARGET [ARGS...]) runs TARGET, or skips where the CPU lacks BACKEND.
include_guard(GLOBAL)

add_executable(flybots_launcher ${CMAKE_CURRENT_LIST_DIR}/launcher.cpp)
target_link_libraries(flybots_launcher PRIVATE flybots::api)

function(add_backend_test name backend target)
  add_test(NAME ${name} COMMAND flybots_launcher ${backend} $<TARGET_FILE:${target}> ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()
