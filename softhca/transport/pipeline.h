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

/* How many sends go by the ring before one tries again whether it needs to. */
#define PIPELINE_CREDIT 4096

static inline bool pipeline_is_on(const struct requester *requester)
{
	return requester->pipeline.credit || requester->pipeline.waiter.in_flight;
}

/* Sends what is best sent by the ring. False if the oldest WQE is left to the caller. */
bool pipeline_send(struct requester *requester);

/*
 * Takes the answer to the oldest fragment in flight. True if the requester is to run; and then, if
 * `*status` is not RESP_DONE, with that as the reply to its oldest WQE.
 */
bool pipeline_take(struct requester *requester, const struct reply *reply,
		   enum resp_status *status);

/* Forgets what is in flight. */
void pipeline_cancel(struct requester *requester);

#endif
