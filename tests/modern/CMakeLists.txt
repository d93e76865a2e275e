# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The verbs that the soft profile adds to the card's.

if(IBVERBS_VERSION VERSION_LESS 1.14.44)
  message(STATUS "No atomic write before rdma-core 44: tests/modern will not be built")
  return()
endif()

add_compile_definitions(RDMA_CORE_RELEASE=${RDMA_CORE_RELEASE})

add_library(modern-test-support STATIC
  support/access.c
  support/guest.c
  support/paging.c
  support/window.c
  support/xrc.c
)
target_link_libraries(modern-test-support
  PUBLIC dv-test-common verbs-test-common arbel-invariant-support)

function(modern_test topic)
  arbel_add_test(modern-${topic} SOURCES ${topic}.c LIBS modern-test-support ${ARGN})
endfunction()

foreach(topic atomic-write buf changed-mappings device-memory paging paging-events paging-mappings
              rereg windows xrc xrc-shared)
  modern_test(${topic})
endforeach()
arbel_add_run(modern-changed-mappings.behind-a-preload
  COMMAND $<TARGET_FILE:test-modern-changed-mappings>
  ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:memory-hooks>)
set_tests_properties(modern-changed-mappings.behind-a-preload PROPERTIES LABELS uninstrumented)
# These move little data, or concern the mapped way alone.
foreach(topic advise domains inherited key-checks limits long-sends)
  modern_test(${topic} ONCE)
endforeach()
modern_test(revoked-sender ONCE)
arbel_add_run(modern-revoked-sender.cma COMMAND $<TARGET_FILE:test-modern-revoked-sender>
  OPTIONS --memory cma)
modern_test(capabilities ONCE CARD)
if(RDMA_CORE_RELEASE GREATER_EQUAL 59)
  modern_test(reg-mr-ex ONCE CARD)
endif()
if(RDMA_CORE_RELEASE GREATER_EQUAL 65)
  modern_test(comp-cntr)
endif()

add_executable(test-modern-mt25218 mt25218.c)
target_link_libraries(test-modern-mt25218 PRIVATE arbel-test-support modern-test-support)
set_target_properties(test-modern-mt25218 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
arbel_add_run(modern-mt25218 COMMAND $<TARGET_FILE:test-modern-mt25218> OPTIONS --profile mt25218)

# The interpreter's leaks are not ours to report.
arbel_add_run(modern-pyverbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pyverbs/run-suite
  ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)

include(stock.cmake)
