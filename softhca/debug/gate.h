/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Under --check or --fault, each request passes a gate before its first byte is sent.
 *
 * --check holds it there until the program polls an empty CQ, or for a millisecond. A
 * card is at least that late, so a buffer that has changed since the post was reused too soon.
 */
#ifndef SOFTHCA_DEBUG_GATE_H
#define SOFTHCA_DEBUG_GATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct request;
struct requester;

/* Part of the requester, under its lock. */
struct gate {
	bool is_up;
	bool judged, passed; /* the oldest WQE */
	bool injected; /* it is being failed on purpose */
	bool awaits_outage; /* that it was the cue for */
	_Atomic bool polled;
	uint16_t noted; /* the WQEs before this have entries */
	uint16_t after_fetch; /* the counter after the newest read or atomic */
	uint32_t refusals; /* RNR answers still to be feigned */
	uint8_t syndrome;
	struct gate_entry *entries; /* by slot */
};

enum gate_verdict {
	GATE_OPEN,
	GATE_WAIT, /* the requester now waits */
	GATE_FAIL, /* with gate.syndrome */
};

/* Takes note of the WQEs that have been posted since the last call. */
void gate_note_posts(struct requester *requester);
enum gate_verdict gate_pass(struct requester *requester);

/* When the oldest WQE is retired. */
static inline void gate_shut(struct gate *gate)
{
	gate->judged = gate->passed = gate->injected = false;
}

/* True if a datagram is not to be delivered now: it is lost, or will come late. */
bool gate_takes_datagram(struct requester *requester, const struct request *request,
			 const void *data);

#endif
