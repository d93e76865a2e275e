/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The requester's way to another host (IBA 9.7.6): it keeps a window of packets in flight,
 * over many WQEs, and goes back to the first that is lost. The requester still reads the
 * WQEs, waits out RNR, and completes or flushes them. Under the requester lock.
 */
#ifndef SOFTHCA_WIRE_SENDER_H
#define SOFTHCA_WIRE_SENDER_H

#include "softhca/transport/wqe.h"
#include "softhca/verbs/qp.h"

struct wire_qp;

/* A WQE that has begun. Its regions may be gone by the time that it is acknowledged. */
struct inflight_wqe {
	uint32_t psn, packets;
	uint32_t length;
	uint8_t opcode;
	bool signaled;
};

/* Going round, completed <= acked_wqe <= next_wqe <= new_wqe, and the same for the PSNs. */
struct sender {
	uint16_t acked_wqe, next_wqe, new_wqe;
	uint32_t acked_psn; /* the first that is not */
	uint32_t next_psn;
	uint32_t new_psn; /* the first that has never been sent */

	uint8_t syndrome; /* that the WQE at acked_wqe has failed with */
	bool has_gone_back; /* for a gap in the responses, at acked_psn */
	uint32_t gone_back_for;
	uint8_t naks; /* for that gap */

	uint64_t timeout, deadline; /* 0 when none is set */
	uint64_t waited; /* in timeouts, so that time spent stopped does not count */
	uint32_t timed_psn;
	uint64_t timed_at; /* or 0 */

	uint8_t fetches_begun, fetches_ended;
	/* The PSN after each request for a read or an atomic that is in flight, oldest first. */
	uint32_t fetch_ends[MAX_RD_ATOMIC];
};

static inline struct inflight_wqe *inflight_of(struct inflight_wqe *inflights,
					       const struct requester *requester, uint16_t counter)
{
	return &inflights[counter & (requester->queue.depth - 1)];
}

/* Begins at the requester's oldest WQE and next PSN. */
void sender_start(struct wire_qp *wire_qp);

/* Whether any WQE has been sent, in whole or in part, and not completed. */
bool sender_is_busy(const struct wire_qp *wire_qp);

/* What transmit() does on this host. */
enum progress sender_step(struct wire_qp *wire_qp, struct requester_run *run);

/* After every run of the requester, since one that flushes or waits takes no step here. */
void sender_settle(struct wire_qp *wire_qp);

/* These are for response.c. */

/* Reads a WQE that has begun. Returns a syndrome. */
uint8_t sender_reread(struct wire_qp *wire_qp, uint16_t counter, struct send_wqe *wqe);
/* That many more packets, all of the WQE at acked_wqe, are done with. */
void sender_advance(struct wire_qp *wire_qp, uint32_t packets);
void sender_go_back(struct sender *sender);

#endif
