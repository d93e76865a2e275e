/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The requester's way to the QP that it sends to. Under the requester lock. */
#ifndef SOFTHCA_TRANSPORT_DESTINATION_H
#define SOFTHCA_TRANSPORT_DESTINATION_H

#include "softhca/transport/requester.h"

/* The kernel marks a death before anyone can have waited for it, so this is never late. */
static inline bool destination_is_alive(const struct destination *to)
{
	return slot_has_member(to->member, to->peer->id);
}

/* Whether a request of a connected QP would reach the QP that was last found. */
static inline bool destination_is_current(const struct requester *requester)
{
	const struct destination *to = &requester->to;

	return to->peer && to->qp && to->qpn == requester->base.dest_qpn &&
	       requester->devices & BIT(to->device) && !requester_is_offline(requester) &&
	       destination_is_alive(to);
}

/* RESP_DONE if it now leads to that QP. */
enum resp_status destination_find(struct requester *requester, uint32_t qpn);
void destination_drop(struct requester *requester);

/* Puts a fragment before its responder, here if we can. It may come back shorter. */
enum resp_status destination_offer(struct requester *requester, struct request *request, void *data,
				   struct requester_run *run);
void destination_stop_waiting(struct requester *requester);

#endif
