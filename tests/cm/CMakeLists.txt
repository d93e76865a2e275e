# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The connection manager, as a program sees it through stock librdmacm.

add_library(cm-test-common STATIC common.c)
target_link_libraries(cm-test-common PUBLIC arbel-invariant-support PkgConfig::RDMACM)

function(cm_test topic)
  arbel_add_test(cm-${topic} SOURCES ${topic}.c LIBS cm-test-common ${ARGN})
endfunction()

foreach(topic channels commands peers ports timeouts)
  cm_test(${topic} ONCE)
endforeach()
cm_test(addresses EACH_LINK)
cm_test(connections EACH_LINK CARD MTHCA)
cm_test(datagrams EACH_LINK CARD MTHCA)

# namespace_test(<topic> [<arbel-run option>...])
# Runs on each link, among interfaces that are known.
function(namespace_test topic)
  add_executable(test-cm-${topic} ${topic}.c)
  target_link_libraries(test-cm-${topic} PRIVATE arbel-test-support cm-test-common)
  set_target_properties(test-cm-${topic} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  foreach(link roce ib)
    arbel_add_run(cm-${topic}.${link} OPTIONS --link ${link} ${ARGN}
      COMMAND "${PROJECT_SOURCE_DIR}/tests/stock/in-namespace" $<TARGET_FILE:test-cm-${topic}>)
  endforeach()
endfunction()

namespace_test(interfaces)
namespace_test(devices --devices 3)
