/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Keeps a worker in each seat, and kills, stops and retires them at random, often inside
 * a shared lock. A stop is either brief or held: it then lasts until all the other workers
 * have moved on. A worker that sees anything wrong aborts. The conductor opens no device.
 *
 * ARBEL_CHAOS_KILLS=N and ARBEL_CHAOS_STOPS=N set the length of the run, and
 * ARBEL_TEST_SEED=N picks another. A seed fixes the series of choices, but not the
 * instruction that a signal finds.
 *
 * Between hosts the elder is on the first and the next seat on the second. Each victim
 * joins one of them, and shares its port.
 */
#ifndef TESTS_RANDOM_CHAOS_CONDUCTOR_H
#define TESTS_RANDOM_CHAOS_CONDUCTOR_H

#include "tests/random/chaos/roster.h"

/* The seats of a play with a server, in which the elder serves. */
#define SERVER ELDER
#define FIRST_CLIENT 1
#define FIRST_VICTIM 2

enum fate {
	FATE_SEATED,
	FATE_RETIRING,
	FATE_KILLED, /* the signal is about to be sent */
	FATE_DEAD,
	FATE_OVERSTAYED, /* it has been continued, but perhaps too late for its connections */
};

struct play {
	int first_stopped, first_killed; /* the seats before these are spared */
	unsigned int kills, stops; /* unless the environment says otherwise */

	/* A worker's life. It sets `ready`, and returns once it has seen `retire`. */
	void (*run)(int seat);

	/* The rest are optional, and run in the conductor. */
	void (*note)(int seat, enum fate fate);
	/* Waits until all have moved on but `stopped`, which may be NOBODY. By default, a cycle. */
	void (*settle)(int stopped);
	/* Does something to a worker's connections. If `held`, it is stopped while this runs. */
	void (*meddle)(int seat, bool held);
};

void conduct(const struct play *given);

/* For `settle`. Naps, and returns false at a hang. It fails the test if a worker has. */
struct patience hang_limit(void);
bool keep_watching(struct patience *patience);

#endif
