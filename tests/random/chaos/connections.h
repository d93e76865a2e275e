/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The connections of the verbs scenario, as its supervisor and workers share them. Each word has
 * one writer and nothing is locked.
 */
#ifndef TESTS_RANDOM_CHAOS_CONNECTIONS_H
#define TESTS_RANDOM_CHAOS_CONNECTIONS_H

#include "tests/random/chaos/job.h"

/* Far more than are made between two moments at which all the old ones have ended. */
#define CONNECTIONS 1024

enum phase {
	PHASE_UNAWARE,
	PHASE_OFFERED, /* `address` is valid */
	PHASE_READY,
	PHASE_CLOSING,
	PHASE_CLOSED,
};

/* One end of a connection. Requests are numbered from 0 in each direction. */
struct side {
	_Atomic enum phase phase;
	struct address address;
	_Atomic uint64_t posted, succeeded; /* of its own requests */
	_Atomic uint64_t checked; /* of the other's: their slots may be used again */
	_Atomic uint64_t arrived; /* of the other's, in the end; UINT64_MAX until that is known */
	_Atomic bool killed; /* set before the signal */
	_Atomic bool dead; /* set once it has been reaped */
	_Atomic bool overstayed; /* in a stop, so the other end may have given up on it */
};

struct connection {
	uint32_t id;
	uint32_t longest; /* message */
	int ranks[2]; /* the lower first */
	bool on_wire;
	struct side sides[2];
};

struct shared_state {
	_Atomic uint32_t wanted[RANKS][RANKS]; /* the id that joins two ranks, or 0 */
	struct connection connections[CONNECTIONS];
	_Atomic uint64_t requests, bytes, deaths_noticed;
};

extern struct shared_state *shared;

static inline struct connection *connection_of(uint32_t id)
{
	return &shared->connections[id % CONNECTIONS];
}

#endif
