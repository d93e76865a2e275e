/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A link's send queue. Operations and messages leave a backlog in order, one work request
 * at a time, as there is room. The caller holds the link's lock, and after queueing
 * something calls link_poll() or link_attend().
 */
#ifndef LIBRDMACM_EXT_LINK_QUEUE_H
#define LIBRDMACM_EXT_LINK_QUEUE_H

#include "librdmacm-ext/link/link.h"

/* Unlocks the link, and returns as operation_perform() does. */
int queue_perform(struct link *link, struct operation *operation);
/* EAGAIN if it would have to wait. */
int queue_post_add(struct link *link, uint64_t amount);
/* Does nothing on a link that is closing. */
void queue_message(struct link *link, const struct message *message);
void queue_farewell(struct link *link, const struct message *message);
void queue_probe(struct link *link);

/* Posts what there is room for. */
void queue_pump(struct link *link);
/* The requests up to this one have succeeded. */
void queue_complete(struct link *link, uint16_t sequence);
void queue_fail(struct link *link, int status);

static inline bool queue_is_busy(const struct send_queue *queue)
{
	return !STAILQ_EMPTY(&queue->backlog) || queue->awaited > queue->completed ||
	       queue->owes_notice || queue->owed_credits;
}

static inline bool queue_has_unconfirmed_adds(const struct send_queue *queue)
{
	return queue->last_posted_add > queue->completed;
}

/* True, once, if a program's QP was too full to take a request. */
bool queues_were_refused(void);

#endif
