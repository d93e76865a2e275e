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

/* Handles the completions of sends, and posts what there is room for. */
void link_poll(struct link *link);
/* Sees to it that the link goes on when its caller has left. */
void link_attend(struct link *link);
/* The cq_handler of a link's own CQs. The caller holds no lock. */
void link_serve(uint64_t handle, const struct ibv_cq *cq);

int completions_post_receives(struct link *link, int count);
/* Handles what the peer has sent. Returns how many receives that used. */
int poll_receives(struct link *link);
/* Credits an ending link with the requests that have succeeded. */
void completions_salvage(struct link *link);
void queue_fail(struct link *link, int status);

static inline bool queue_has_unconfirmed_adds(const struct send_queue *queue)
{
	return queue->last_posted_add > queue->completed;
}

#endif
