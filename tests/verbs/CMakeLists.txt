# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The verbs, as a program sees them through stock libibverbs.

add_library(verbs-test-common STATIC common.c)
target_link_libraries(verbs-test-common PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)

function(verbs_test topic)
  arbel_add_test(verbs-${topic} SOURCES ${topic}.c LIBS verbs-test-common ${ARGN})
endfunction()

verbs_test(device EACH_LINK CARD MTHCA)
verbs_test(qp-attributes EACH_LINK CARD MTHCA)
verbs_test(objects ONCE CARD MTHCA)
verbs_test(limits ONCE)
verbs_test(small-sends)
verbs_test(extended CARD)
foreach(topic atomic cq events faults mr multicast posting qp-states retry srq transfer uc ud)
  verbs_test(${topic} CARD MTHCA)
endforeach()
