# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each program is a play for the one conductor. tests/wire runs some between hosts too.

add_library(chaos-conductor STATIC conductor.c locks.c roster.c)
target_link_libraries(chaos-conductor PUBLIC arbel-test-support)

arbel_add_test(chaos-verbs SOURCES inbox.c link.c stream.c verbs.c worker.c
  LIBS chaos-conductor CARD)
arbel_add_test(chaos-cm SOURCES cm.c LIBS chaos-conductor CARD)
arbel_add_test(chaos-sync SOURCES sync.c LIBS chaos-conductor sync-test-support CARD)
if(HAVE_ATOMIC_WRITE)
  arbel_add_test(chaos-senders SOURCES senders.c LIBS chaos-conductor)
endif()
