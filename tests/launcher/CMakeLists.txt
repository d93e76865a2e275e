# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_subdirectory(fixtures)

arbel_add_test(shim-paths SOURCES paths.c LIBS ${CMAKE_DL_LIBS} ONCE)

arbel_add_test(shim-exec SOURCES exec.c ONCE)
arbel_add_test(counters SOURCES counters.c LIBS Threads::Threads CARD)
set_property(TEST shim-exec counters.auto counters.cma counters.agent counters.suspend
  counters.mt25218 APPEND PROPERTY ENVIRONMENT
  ARBEL_DEVICES=2 "FIXTURES=${CMAKE_CURRENT_BINARY_DIR}/fixtures")

# The shim is linked in, with a mock in the model's place, so these run without arbel-run.
foreach(topic descriptors changes)
  add_executable(test-shim-${topic} ${topic}.c mock.c)
  target_link_libraries(test-shim-${topic} PRIVATE softhca-shim arbel-test-support)
  set_target_properties(test-shim-${topic} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  add_test(NAME shim-${topic} COMMAND test-shim-${topic})
endforeach()
set_tests_properties(shim-descriptors shim-changes PROPERTIES TIMEOUT 120
  ENVIRONMENT "ARBEL_DEVICES=2;ARBEL_FABRIC=${CMAKE_CURRENT_BINARY_DIR}/fabric")

# Runs test_<suite>.py, from the caller's directory, as <prefix>-<suite>.
function(python_suite prefix suite)
  set(environment
    "BUILD_DIR=${PROJECT_BINARY_DIR}"
    "CMAKE=${CMAKE_COMMAND}"
    "FIXTURES=${PROJECT_BINARY_DIR}/tests/launcher/fixtures"
    "PYTHONPATH=${CMAKE_CURRENT_FUNCTION_LIST_DIR}"
    "SANITIZED=$<BOOL:${ARBEL_SANITIZE}>"
    "VERSION=${PROJECT_VERSION}"
  )
  add_test(NAME ${prefix}-${suite}
    COMMAND Python3::Interpreter -B -m unittest --verbose test_${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${prefix}-${suite} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 180)
endfunction()

foreach(suite options fabric environment programs sysfs addresses traffic)
  python_suite(launcher ${suite})
endforeach()

add_subdirectory(../environments ../environments)
