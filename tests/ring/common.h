/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The parent is the client of a request ring, and the child its owner.
 *
 * Where cma is allowed, it is the scheduler that decides which way a request goes. So a test checks
 * every round, and repeats until the ring shows that one round has gone the way that it is about:
 *
 *	do {
 *		...
 *	} while (!was_seen(ep, tally.refused));
 */
#ifndef TESTS_RING_COMMON_H
#define TESTS_RING_COMMON_H

#include "tests/ring/probe.h"
#include "tests/support/chance.h"
#include "tests/support/harness.h"

#define WORD sizeof(uint64_t)
/* Longer than the period at which a client reviews its ring. */
#define IDLE_MS 300

/* Under --memory agent, where no request is ever taken back. */
bool ring_is_forced(void);
/* Whether a write to ordinary memory needs its owner. */
bool ring_is_the_only_way(void);

/* The same as endpoint_fork(), with a timeout that outlasts any stop of the owner. */
struct endpoint *ring_fork(const struct endpoint_options *options);
/* Connects, opens the ring, and attaches the probe in both processes. */
void ring_connect(struct endpoint *ep);
/* Both of those. */
struct endpoint *ring_pair(const struct endpoint_options *options);

/* For the client: an atomic that changes nothing. A QP streams only once it has used the ring. */
void use_ring(struct endpoint *ep);

/* Polls a CQ that stays empty, often enough to count as polling, and then gives up the CPU. */
void poll_briefly(void);

/* Both sides call the rest. This is a barrier at which the child polls. */
void sync_polling(struct endpoint *ep);
/* Returns to the parent once the child is seen to poll. The child goes on to sync_polling(). */
void start_polling(struct endpoint *ep);
/* Returns to the parent once the child has stopped, and to the child once it is continued. */
void stop_between_polls(struct endpoint *ep);

/* Gives both the parent's `seen`. The child polls meanwhile. Fails if it stays false for long. */
#define was_seen(ep, seen) was_seen_at(HERE, ep, in_parent() && (seen), #seen)
bool was_seen_at(struct site site, struct endpoint *ep, bool seen, const char *what);

static inline uint64_t *word_at(const struct endpoint *ep, size_t offset)
{
	return (uint64_t *)(ep->buffer + offset);
}

#endif
