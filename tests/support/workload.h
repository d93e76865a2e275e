/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A program made from a seed, which does to its memory all that adoption could spoil, and writes
 * down what it sees. Its choices never depend on whether it has a device.
 */
#ifndef TESTS_SUPPORT_WORKLOAD_H
#define TESTS_SUPPORT_WORKLOAD_H

#include "tests/support/client.h"

#define MAX_OBSERVATIONS 4096

/* It lies in shared memory, as the program's children write to it too. */
struct journal {
	size_t count;
	struct observation {
		const char *action;
		unsigned int step;
		int64_t value;
	} seen[MAX_OBSERVATIONS];
	/* Steps at which some buffer was adopted, and of those the ones with a ring or a thread. */
	unsigned int adopted, adopted_despite_obstacle;
};

/*
 * Changes the process for good. With no client, registration is left out, and the program itself
 * stores what the client would.
 */
void program_run(unsigned int seed, struct client *given, struct journal *record);

#endif
