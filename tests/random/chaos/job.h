/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The workers of a job, by rank. They and their supervisor share this outside the device.
 * Nothing in it is locked, so a worker may die or stop anywhere here too.
 */
#ifndef TESTS_RANDOM_CHAOS_JOB_H
#define TESTS_RANDOM_CHAOS_JOB_H

#include <stdatomic.h>

#include "tests/support/harness.h"

#define RANKS 4
#define NOBODY (-1)
/* The first to come and the last to go. Whatever the others leave behind piles up in it. */
#define FIRST_RANK 0
/* Far more than come and go while any worker still deals with an old one. */
#define INCARNATIONS 4096
#define LONGEST_MESSAGE (320 * KIB)

/* An incarnation numbers one process of a rank. It is never 0, and modulo RANKS is the rank. */
struct rank {
	/* The supervisor writes these. */
	_Atomic uint32_t incarnation; /* or 0 */
	_Atomic unsigned int host;
	_Atomic uint64_t stopped_since; /* set before the signal, and 0 again after SIGCONT */
	_Atomic bool retire;

	/* The worker writes these. */
	_Atomic bool ready; /* it has opened the device, and others may turn to it */
	_Atomic uint64_t cycles; /* of its work, each of which needs the device */
};

struct job {
	struct rank ranks[RANKS];
	_Atomic bool killed[INCARNATIONS]; /* set before the signal */
};

extern struct job *job;

void job_open(void);

/* Zeroed, and shared with the workers that are forked later. It lasts as long as the test. */
void *shared_zeroed(size_t size);

static inline bool was_killed(uint32_t incarnation)
{
	return job->killed[incarnation % INCARNATIONS];
}

/* Whether the stop that the rank is in has lasted so long that its peers may give up on it. */
bool is_overstaying(int rank);

/* Random bytes, LONGEST_MESSAGE of them and more, that depend on the key. */
const uint8_t *noise_at(uint64_t key);
uint64_t scramble(uint64_t key);

#endif
