/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Many fragments of an RC QP in its peer's request ring at once. Only success is handled here.
 * The responder refuses whatever follows a fragment that it did not carry out, by its PSN. Once
 * all have been answered, transmit() takes over that one fragment with its answer.
 * Under the requester lock.
 */
#ifndef SOFTHCA_TRANSPORT_PIPELINE_H
#define SOFTHCA_TRANSPORT_PIPELINE_H

#include "softhca/transport/requester.h"

static inline bool pipeline_is_on(const struct requester *requester)
{
	return requester->pipeline.credit || requester->pipeline.waiter.in_flight;
}

static inline bool pipeline_is_waiting(const struct requester *requester)
{
	return requester->pipeline.waiter.in_flight ||
	       load_relaxed(&requester->pipeline.waiter.queued_on);
}

/* Sends what is best sent by the ring. False if the oldest WQE is left to the caller. */
bool pipeline_send(struct requester *requester);
/* The same, once the responder has left the oldest WQE to its owner. */
bool pipeline_start(struct requester *requester);

/*
 * Takes answers to the oldest fragments in flight, and returns how many. It stops early if a CQE
 * must wait. Once none is in flight, `status` says what became of the oldest WQE's next fragment.
 */
unsigned int pipeline_take(struct requester *requester, const struct reply *reply);

/* Forgets what is in flight. */
void pipeline_cancel(struct requester *requester);

#endif
