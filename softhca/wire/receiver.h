/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Requests from the wire (IBA 9.7.4 and 9.7.5). It puts packets in sequence, gives each to
 * the responder as a fragment, and sends the answer back. Under the device lock.
 */
#ifndef SOFTHCA_WIRE_RECEIVER_H
#define SOFTHCA_WIRE_RECEIVER_H

#include "softhca/verbs/qp.h"
#include "softhca/wire/tx-batch.h"

struct wire_qp;

/* A read or an atomic that has been carried out, and may be asked for again. */
struct resp_res {
	uint32_t psn, packets;
	uint32_t key, length;
	uint64_t address;
	uint64_t original;
	uint32_t uncounted; /* the length of the read that this ends, until its bytes have been
			       taken */
	uint8_t operation;
};

struct receiver {
	struct request message; /* as its first packet described it */
	bool is_open; /* its last has yet to come */
	bool has_begun; /* any message at all */
	uint32_t msn;

	bool has_refused; /* the packet that is due, so later ones are dropped in silence */
	uint32_t refused_for; /* the PSN that brought that about */

	uint64_t fetch_count;
	struct request read; /* that is being answered, from its offset on */
	struct resp_res *read_fetch;
	uint32_t parts_length; /* of a long read so far */
	bool is_reading;
	bool has_missed; /* a request that came meanwhile */
	struct timer timer;

	/* A posting thread shares these. They are relaxed, as each stands alone. */
	uint64_t owed; /* an acknowledgement that has not been sent, or 0 */
	uint64_t held_at; /* when one last might have waited for a reply */
	bool replies; /* and one came in time */

	struct resp_res fetches[MAX_RD_ATOMIC];
};

void receiver_init(struct receiver *receiver);

/* False if the packet is none of this connection's. */
bool receiver_take(struct wire_qp *wire_qp, const struct packet *packet);

/*
 * One acknowledgement covers a batch of packets; this sends it. Unless `at_once`, it may be
 * left for a program that is known to reply, and then another call must follow soon.
 */
void receiver_flush_ack(bool at_once);

/* Lets it travel with a request, in the same system call. Needs only the requester lock. */
void receiver_send_ack_with(struct wire_qp *wire_qp, struct tx_batch *batch, uint64_t now);

/* When the device closes, or in a forked child. */
void receiver_forget(void);

#endif
