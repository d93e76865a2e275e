/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Waiting for another thread of this process to finish a short step. */
#ifndef UTIL_BACKOFF_H
#define UTIL_BACKOFF_H

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/util.h"

/* Longer than most holders that are running need. One that was preempted needs our core. */
#define SPINS_BEFORE_YIELD 128
/* A real-time thread yields only to its equals, so in the end it must sleep. */
#define SPINS_BEFORE_SLEEP 256

/* `spins` starts at 0. It is no cancellation point. */
static inline void back_off(unsigned int *spins)
{
	if (++*spins < SPINS_BEFORE_YIELD)
		cpu_relax();
	else if (*spins < SPINS_BEFORE_SLEEP)
		sched_yield();
	else
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 20 * NSEC_PER_USEC }, NULL);
}

#endif
