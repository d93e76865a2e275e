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
