/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How much RC may have in flight, and how long it waits for an answer. RoCE counts on a network
 * that loses nothing, but a socket's buffer overflows. So this process's QPs to one address
 * share a congestion window, which grows while all is well and shrinks on a loss, as TCP's does.
 * A QP that finds it full queues for its turn. What it has not sent cannot time out.
 *
 * A QP that has timed out probes outside the window until it is answered. Its peer may be a
 * stopped process, which must not hold up the QPs to others on that host.
 *
 * A share is under its QP's requester lock. The window has a lock of its own, taken after that.
 */
#ifndef SOFTHCA_WIRE_CONGESTION_H
#define SOFTHCA_WIRE_CONGESTION_H

#include <netinet/in.h>

#include "softhca/transport/requester.h"

struct congestion;

/* A QP's part in a window. All amounts are in packets. */
struct share {
	struct congestion *congestion;
	struct requester *requester;
	uint32_t limit; /* on what it has in flight, which starts small again after a timeout or an
			   RNR */
	uint32_t acked; /* that the window has yet to hear of */
	uint32_t wanted; /* if this run of the requester has been refused */
	bool has_claimed; /* in this run */
	bool is_probing;
	unsigned int doublings; /* of the timeout */
	uint32_t answers, reductions; /* the window's counts, as of its latest claim or answer */

	/* Under the window's lock. */
	uint32_t charge;
	uint32_t awaited; /* the room that it is queued for, or 0 */
	TAILQ_ENTRY(share) link;
};

/* These are under the device lock too. */

/* Leaves any other window, unless it returns ENOMEM. */
int congestion_join(struct share *share, struct requester *requester,
		    const struct in6_addr *destination);
void congestion_leave(struct share *share);

/*
 * Around the taking of a response, and without any requester lock. The second runs the QPs
 * whose turn has come, which spares waking the agent for them.
 */
void congestion_hold_queue(struct congestion *congestion);
void congestion_run_queue(struct congestion *congestion);

/* When the device closes, or in a forked child. */
void congestion_forget(void);

/*
 * Returns how many of `packets` may follow the QP's `in_flight`. An `indivisible` lot gets all
 * or nothing.
 */
uint32_t congestion_claim(struct share *share, uint32_t in_flight, uint32_t packets,
			  bool indivisible);

/* Ends each run of the requester: gives back what is not in flight, and queues it if refused. */
void congestion_settle(struct share *share, uint32_t in_flight);

void congestion_acknowledged(struct share *share, uint32_t packets);
void congestion_measured(struct share *share, uint64_t round_trip);
void congestion_lost(struct share *share, uint64_t now);
void congestion_timed_out(struct share *share);
/* The responder was not ready, and dropped all that followed. */
void congestion_refused(struct share *share);

uint64_t congestion_timeout(struct share *share, uint64_t now);

#endif
