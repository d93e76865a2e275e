/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The agent way, from the requester's end: the peer's own process runs the responder. */
#ifndef SOFTHCA_TRANSPORT_DELEGATE_H
#define SOFTHCA_TRANSPORT_DELEGATE_H

#include "softhca/fabric/peer.h"

/*
 * Sends a fragment of at most BOUNCE_SLOT_SIZE bytes. On ANSWER_LATER the waiter
 * will be resumed with the reply; on ANSWER_QUEUED, with none, when the peer has
 * welcomed us and a slot is free.
 */
enum answer delegate(struct peer *peer, struct waiter *waiter, const struct request *request,
		     const void *data);

/* Waits for the welcome alone. ANSWER_QUEUED, or ANSWER_BUSY if the state has just changed. */
enum answer delegate_await_welcome(struct peer *peer, struct waiter *waiter);

/* A fragment that was sent may still be carried out, as a packet in flight would be. */
void delegate_cancel(struct peer *peer, struct waiter *waiter);

/* For the agent, as it hears from the peer. */
void delegate_answered(struct peer *peer, uint32_t slot, enum answer answer);
void delegate_resume_queue(struct peer *peer);
void delegate_fail_all(struct peer *peer);

/* The file that fragments travel in. Returns 0 or an errno. */
int delegate_open(void);
/* Before the peers are closed. */
void delegate_close(void);
void delegate_drop_bounce(struct peer *peer);

#endif
