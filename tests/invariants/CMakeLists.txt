# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The invariants of docs/internals/architecture.md, in order, and then the ways to memory.

add_library(arbel-invariant-support STATIC
  support/chance.c
  support/filter.c
  support/process.c
  support/traffic.c
  support/visitor.c
)
target_link_libraries(arbel-invariant-support
  PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})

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
invariant(long-held-lock-leaves-no-trace ONCE)
arbel_add_test(last-message-is-heard ONCE
  SOURCES last-message-is-heard.c "${PROJECT_SOURCE_DIR}/softhca/fabric/message.c")
invariant(trust-ends-at-the-user ONCE)
invariant(unused-device-costs-nothing)
invariant(mapped-path-stays-in-user-space ONCE)

invariant(process-leads-its-own-life)
invariant(peers-are-cheap ONCE)
invariant(opening-the-device-is-invisible ONCE)
arbel_add_test(registration-is-invisible LIBS arbel-invariant-support
  SOURCES registration-is-invisible.c support/program.c support/uring.c)
foreach(denied userfaultfd cma)
  arbel_add_run(registration-is-invisible.without-${denied}
    COMMAND $<TARGET_FILE:test-registration-is-invisible> ENVIRONMENT ARBEL_TEST_DENY=${denied})
endforeach()

invariant(adoption-is-invisible)
arbel_add_test(adoption-needs-a-simple-process ONCE LIBS arbel-invariant-support
  SOURCES adoption-needs-a-simple-process.c support/uring.c)
invariant(shared-memory-is-mapped)
invariant(adoption-loses-no-write)
invariant(adoption-is-frugal ONCE)
invariant(denied-way-gives-way-to-the-next)

# With threads nothing is adopted, and the same must hold.
foreach(claim adoption-is-invisible nothing-lands-after-revocation)
  arbel_add_run(${claim}.threaded
    COMMAND $<TARGET_FILE:test-${claim}> ENVIRONMENT ARBEL_TEST_THREADED=1)
endforeach()
