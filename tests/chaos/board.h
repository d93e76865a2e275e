/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the conductor and its workers share, outside the device. Each word has one
 * writer and nothing is locked, so a worker may die anywhere here too.
 */
#ifndef TESTS_CHAOS_BOARD_H
#define TESTS_CHAOS_BOARD_H

#include <stdatomic.h>

#include "tests/support/harness.h"

#define SEATS 4
/* Far more than are made between two moments at which all the old ones have ended. */
#define CONNECTIONS 1024
#define LONGEST_MESSAGE (320 * KIB)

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
	_Atomic bool stopped_for_long; /* so the other end may have given up on it */
};

struct connection {
	uint32_t id;
	uint32_t longest; /* message */
	int seats[2]; /* the lower first */
	struct side sides[2];
};

struct seat {
	_Atomic bool retire;
	_Atomic uint32_t qpn; /* any of the worker's, or 0 */
	_Atomic uint32_t connections[SEATS]; /* the id that it should have to each seat, or 0 */
};

struct board {
	struct seat seats[SEATS];
	struct connection connections[CONNECTIONS];
	_Atomic bool elder_is_ready; /* it has counted what it holds when alone */
	_Atomic uint64_t requests, bytes, deaths_noticed, refusals;
};

extern struct board *board;

void board_open(void);

static inline struct connection *connection_of(uint32_t id)
{
	return &board->connections[id % CONNECTIONS];
}

/* Random bytes, LONGEST_MESSAGE of them and more, that depend on the key. */
const uint8_t *noise_at(uint64_t key);
uint64_t scramble(uint64_t key);

#endif
