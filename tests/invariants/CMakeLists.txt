# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The invariants of docs/architecture.md, in order, and then adoption.

add_library(arbel-invariant-support STATIC
  support/chance.c
  support/filter.c
  support/process.c
  support/traffic.c
  support/visitor.c
)
target_link_libraries(arbel-invariant-support
  PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)

function(invariant claim)
  arbel_add_test(${claim} SOURCES ${claim}.c LIBS arbel-invariant-support ${ARGN})
endfunction()

invariant(every-way-matches-the-oracle)
invariant(refused-access-changes-nothing)
invariant(nothing-lands-after-revocation)
invariant(requests-land-in-order)
invariant(requests-complete-unattended)
invariant(peers-may-die-or-stop)
invariant(dead-peer-leaves-nothing)
invariant(slow-peer-is-not-dead)
arbel_add_test(last-message-is-heard ONCE
  SOURCES last-message-is-heard.c "${PROJECT_SOURCE_DIR}/softhca/fabric/message.c")
invariant(trust-ends-at-the-user ONCE)
invariant(unused-device-costs-nothing)
invariant(mapped-path-stays-in-user-space ONCE)

invariant(adoption-is-invisible)
invariant(adoption-loses-no-write)
invariant(adoption-is-frugal ONCE)
invariant(denied-way-gives-way-to-the-next)

# Pages are taken and given back by other means when a program has threads.
foreach(claim adoption-is-invisible adoption-is-frugal nothing-lands-after-revocation)
  arbel_add_run(${claim}.threaded
    COMMAND $<TARGET_FILE:test-${claim}> ENVIRONMENT ARBEL_TEST_THREADED=1)
endforeach()
