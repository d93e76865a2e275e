/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Timers that the agent serves. Any thread may start one, and that never allocates. */
#ifndef SOFTHCA_BASE_TIMER_H
#define SOFTHCA_BASE_TIMER_H

#include "util/util.h"

/* Its owner zeroes it and sets `expired`, which is called under the device lock. */
struct timer {
	void (*expired)(struct timer *timer);
	uint64_t deadline;
	uint32_t position; /* in the heap, from 1; 0 when idle */
};

/*
 * Makes it expire no later than `deadline`, on monotonic_ns()'s clock. An
 * earlier deadline stands, which spares a busy caller the system call.
 */
void timer_start(struct timer *timer, uint64_t deadline);

/* Under the device lock. */
void timer_cancel(struct timer *timer);

/* Returns 0 or an errno. */
int timers_open(void);
void timers_close(void);

#endif
