/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Keeps a worker of each rank, and kills, stops and retires them at random, often inside
 * a shared lock. A stop is either brief or held: it then lasts until all the other workers
 * have moved on. A worker that sees anything wrong aborts. The supervisor opens no device.
 *
 * ARBEL_CHAOS_KILLS=N and ARBEL_CHAOS_STOPS=N set the length of the run, and
 * ARBEL_TEST_SEED=N picks another. A seed fixes the series of choices, but not the
 * instruction that a signal finds.
 *
 * Between hosts rank 0 is on the first and rank 1 on the second. Each victim
 * joins one of them, and shares its port.
 */
#ifndef TESTS_RANDOM_CHAOS_SUPERVISOR_H
#define TESTS_RANDOM_CHAOS_SUPERVISOR_H

#include "tests/random/chaos/job.h"

/* The ranks of a scenario that has a server. */
#define SERVER FIRST_RANK
#define FIRST_CLIENT 1
#define FIRST_VICTIM 2

enum worker_event {
	WORKER_STARTED,
	WORKER_RETIRING,
	WORKER_KILLED, /* the signal is about to be sent */
	WORKER_DEAD,
	WORKER_OVERSTAYED, /* it has been continued, but perhaps too late for its connections */
};

struct scenario {
	int first_stopped, first_killed; /* the ranks before these are spared */
	unsigned int kills, stops; /* unless the environment says otherwise */

	/* A worker's life. It sets `ready`, and returns once it has seen `retire`. */
	void (*run)(int rank);

	/* The rest are optional, and run in the supervisor. */
	void (*note)(int rank, enum worker_event event);
	/* Waits until all have moved on but `stopped`, which may be NOBODY. By default, a cycle. */
	void (*settle)(int stopped);
	/* Does something to a worker's connections. If `held`, it is stopped while this runs. */
	void (*disturb)(int rank, bool held);
};

void supervise(const struct scenario *given);

/* For `settle`. Naps, and returns false at a hang. It fails the test if a worker has. */
struct patience hang_limit(void);
bool keep_watching(struct patience *patience);

#endif
