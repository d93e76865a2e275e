/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A look into the workers' segments, by which a signal is aimed at a lock's holder. */
#ifndef TESTS_CHAOS_LOCKS_H
#define TESTS_CHAOS_LOCKS_H

#include "tests/chaos/board.h"

/* For a worker that is stopped. `pids` has each seat's. */
bool holds_a_lock(int seat, const pid_t pids[SEATS]);

/* Lets go of the segment of the seat's last worker. */
void locks_forget(int seat);

#endif
