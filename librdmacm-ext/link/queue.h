/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Posts a link's work requests and handles their completions, which come from its own CQs or from
 * rdma_sync_handle_wc(). Operations and messages wait in a backlog, and are posted in order as the
 * send queue has space. The caller holds the link's lock, and after queueing something calls
 * queue_poll_and_arm().
 */
#ifndef LIBRDMACM_EXT_LINK_QUEUE_H
#define LIBRDMACM_EXT_LINK_QUEUE_H

#include "librdmacm-ext/link/link.h"

/* Unlocks the link. Returns the status, or EINPROGRESS if the operation has a completion task. */
int queue_perform(struct link *link, struct operation *operation);
/* EAGAIN if it would have to wait. */
int queue_post_add(struct link *link, uint64_t amount);
/* Does nothing on a link that is closing. */
void queue_message(struct link *link, const struct message *message);
void queue_close(struct link *link, const struct message *message);
/* Posts an empty RDMA WRITE, which fails if the peer has gone. */
void queue_probe(struct link *link);

/* If work remains, polls and arms the send CQ, so that it finishes after the caller returns. */
void queue_poll_and_arm(struct link *link);
/* The cq_handler of a link's own CQs. The caller holds no lock. */
void queue_serve_cq(uint64_t handle, const struct ibv_cq *cq);

int queue_post_receives(struct link *link, int count);
/* Handles what the peer has sent. Returns how many receives that used. */
int queue_poll_receives(struct link *link);
/* Before the QP is destroyed: completes the operations that have succeeded. */
void queue_poll_last(struct link *link);
/* Finishes every operation, posted or not, with this error. */
void queue_fail(struct link *link, int status);

static inline bool queue_has_unconfirmed_adds(const struct send_queue *queue)
{
	return queue->last_posted_add > queue->completed;
}

#endif
