# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The direct verbs: mapped event queues and sync events.

add_library(dv-test-common STATIC common.c)
target_link_libraries(dv-test-common PUBLIC arbel PkgConfig::CMOCKA Threads::Threads)

function(dv_test topic)
  arbel_add_test(dv-${topic} SOURCES ${topic}.c LIBS dv-test-common ${ARGN})
endfunction()

foreach(topic eq eq-attributes sync)
  dv_test(${topic} ONCE)
endforeach()
foreach(topic eq-remote sync-remote)
  dv_test(${topic})
endforeach()

add_executable(test-dv-mt25218 mt25218.c)
target_link_libraries(test-dv-mt25218 PRIVATE arbel-test-support dv-test-common)
set_target_properties(test-dv-mt25218 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
arbel_add_run(dv-mt25218 COMMAND $<TARGET_FILE:test-dv-mt25218> OPTIONS --profile mt25218)
