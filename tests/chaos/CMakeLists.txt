# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
arbel_add_test(chaos SOURCES board.c chaos.c inbox.c link.c locks.c stream.c worker.c
  LIBS arbel-invariant-support CARD)
