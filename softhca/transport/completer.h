/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The end of the oldest send WQE, good or bad. Under the requester lock. */
#ifndef SOFTHCA_TRANSPORT_COMPLETER_H
#define SOFTHCA_TRANSPORT_COMPLETER_H

#include "softhca/port/counters.h"
#include "softhca/transport/wqe.h"

enum progress completer_succeed(struct requester *requester, const struct request *request,
				bool signaled);
/* The same, for a request that took no PSN. */
enum progress completer_finish(struct requester *requester, const struct request *request,
			       bool signaled);
enum progress completer_fail(struct requester *requester, uint8_t syndrome);

/* Counts it, and then does as completer_write(). Once for each WQE. */
enum progress completer_report(struct requester *requester, struct send_status status);
/* Writes its CQE, or keeps the status until the CQ's lock can be had. */
enum progress completer_write(struct requester *requester, struct send_status status);

/* For a fault that no CQE can report. */
void completer_fail_qp(struct requester *requester);

/* Adds a whole message to the counters of our port, and of the other if it got there on this host.
 */
static ALWAYS_INLINE void completer_count(const struct requester *requester,
					  const struct request *request, bool delivered)
{
	uint32_t packets = request_packets(request);
	bool is_read = operation_of(request->opcode)->flags & OP_READ;

	requester->report->bytes += request->length;
	if (delivered && likely(requester->to.device == requester->device)) {
		counters_add(requester->device, DIRECTION_BOTH, request->length, packets + is_read);
		return;
	}
	counters_sent(requester->device, is_read ? 0 : request->length, is_read ? 1 : packets);
	if (is_read)
		counters_received(requester->device, request->length, packets);
	if (is_read && delivered) {
		counters_received(requester->to.device, 0, 1);
		counters_sent(requester->to.device, request->length, packets);
	} else if (delivered) {
		counters_received(requester->to.device, request->length, packets);
	}
}

static inline void completer_forget(struct requester *requester)
{
	requester->offset = requester->position = requester->captured.requests = 0;
	requester->begun = false;
	intercept_reset(&requester->intercept);
}

static inline void completer_retire(struct requester *requester)
{
	requester->completed++;
	requester->report->requests++;
	completer_forget(requester);
}

#endif
