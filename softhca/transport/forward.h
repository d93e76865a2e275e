/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The agent way, from the requester's end: the peer's own process runs the responder. */
#ifndef SOFTHCA_TRANSPORT_FORWARD_H
#define SOFTHCA_TRANSPORT_FORWARD_H

#include "softhca/fabric/peer.h"

/*
 * Sends a fragment of at most BOUNCE_SLOT_SIZE bytes. On RESP_LATER the waiter
 * will be resumed with the reply; on RESP_QUEUED, with none, when the peer is ready and a slot is
 * free.
 */
enum resp_status forward_fragment(struct peer *peer, struct waiter *waiter,
				  const struct request *request, const void *data);

/* Waits only for the peer to be ready. RESP_QUEUED, or RESP_BUSY if the state has just changed.
 */
enum resp_status forward_await_peer(struct peer *peer, struct waiter *waiter);

/* A fragment that was sent may still be carried out, as a packet in flight would be. */
void forward_cancel(struct peer *peer, struct waiter *waiter);

/* For the agent, as it hears from the peer. */
void forward_answered(struct peer *peer, uint32_t slot, enum resp_status answer);
void forward_resume_queue(struct peer *peer);
void forward_fail_all(struct peer *peer);

/* The file that fragments travel in. Returns 0 or an errno. */
int forward_open(void);
/* Before the peers are closed. */
void forward_close(void);
void forward_drop_bounce(struct peer *peer);

#endif
