/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* From an object to its EQ. An event that cannot be written yet stays owed by its object. */
#ifndef SOFTHCA_QUEUE_EVENT_H
#define SOFTHCA_QUEUE_EVENT_H

#include "softhca/base/object.h"
#include "softhca/fabric/peer.h"

#define QP_EVENTS                                                                       \
	(BIT(ARBEL_EVENT_PATH_MIGRATED) | BIT(ARBEL_EVENT_ESTABLISHED) |                \
	 BIT(ARBEL_EVENT_SQ_DRAINED) | BIT(ARBEL_EVENT_QP_FATAL) |                      \
	 BIT(ARBEL_EVENT_PATH_MIGRATION_FAILED) | BIT(ARBEL_EVENT_QP_INVALID_REQUEST) | \
	 BIT(ARBEL_EVENT_QP_ACCESS_VIOLATION) | BIT(ARBEL_EVENT_LAST_WQE))
#define SRQ_EVENTS (BIT(ARBEL_EVENT_SRQ_FATAL) | BIT(ARBEL_EVENT_SRQ_LIMIT))
#define CQ_EVENTS BIT(ARBEL_EVENT_CQ_ERROR)
#define DEVICE_EVENTS (BIT(ARBEL_EVENT_DEVICE_FATAL) | BIT(ARBEL_EVENT_PORT_CHANGE))

/* The caller holds a lock that keeps the object alive. */
void event_raise_on_qp(struct peer *peer, struct qp_context *qp, enum arbel_event type);
void event_raise_on_srq(struct peer *peer, struct srq_context *srq, enum arbel_event type);
void event_raise_on_cq(struct peer *peer, struct cq_context *cq, enum arbel_event type);

/* These return false if the owner's agent must try again. */
bool event_deliver(struct peer *peer, struct event_source *source);
bool event_deliver_completions(struct peer *peer, struct cq_context *cq);

/* The rest are under the device lock. */
void event_raise_on_device(const struct context *context, enum arbel_event type, uint8_t subtype);
void event_source_open(struct event_source *source, const struct context *context, uint32_t number);
/* Withdraws what the async descriptor has not yet given out. */
void event_source_close(struct event_source *source, uint32_t types);

/* Sends exactly `types` to an EQ, and its other types back to the async descriptor. */
int event_route(const struct context *context, uint32_t eq, uint32_t types);

#endif
