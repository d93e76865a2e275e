/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The client's end of a request ring (layout/request-ring.h): fragments that the peer's own
 * process is to carry out. A waiter's calls here are under its requester's lock, and it is resumed
 * under the device lock, by the agent or by a poll.
 */
#ifndef SOFTHCA_TRANSPORT_FORWARD_H
#define SOFTHCA_TRANSPORT_FORWARD_H

#include "softhca/fabric/peer.h"

/* A peer that has answered nothing for this long is taken for stopped or starved. */
#define FORWARD_STALL (100 * NSEC_PER_MSEC)

/* What the client remembers of a fragment, and gives back with its answer. */
struct forwarded {
	struct waiter *waiter; /* NULL once it has cancelled */
	char *data;
	uint32_t data_position; /* counting freely */
	uint32_t span, length;
	uint8_t opcode;
	bool signaled;
};

/* Runs the responder in this process, or gives RESP_OWNER if the fragment is to be forwarded. */
enum resp_status respond_if_able(struct peer *peer, struct qp_context *qp,
				 const struct request *request, void *data);
/*
 * Sends one fragment, cut to RING_MAX_SPAN. On RESP_LATER the waiter, which may be NULL, will be
 * resumed with the reply; on RESP_QUEUED, with none, once the ring has room.
 */
enum resp_status forward_fragment(struct peer *peer, struct waiter *waiter, struct request *request,
				  const void *data);

/* Waits for the peer to be ready. RESP_QUEUED, or RESP_BUSY if its state has just changed. */
enum resp_status forward_await_peer(struct peer *peer, struct waiter *waiter);

/*
 * For many fragments at once. Unless this gives false, it has taken the ring's lock, and
 * forward_end() drops that. With `wants_room`, the waiter is resumed when there is more.
 */
bool forward_begin(struct peer *peer);
void forward_end(struct peer *peer, struct waiter *waiter, bool wants_room);
/* Where the fragment's bytes go, or NULL if it must wait for room. */
char *forward_reserve(struct peer *peer, struct waiter *waiter, const struct request *request);
void forward_fill(struct peer *peer, char *room, const void *data, uint32_t span);
void forward_commit(struct peer *peer, struct waiter *waiter, const struct request *request,
		    bool signaled);

/* A fragment that the peer has claimed may still be carried out, as a packet in flight would be. */
void forward_cancel(struct peer *peer, struct waiter *waiter);

/* For how long the peer has left its oldest fragment unanswered, roughly. */
uint64_t forward_stall(const struct peer *peer);

/* Asks a peer to watch its ring, since the kernel is copying much for us: `length` next. */
void forward_invite(struct peer *peer, uint64_t length);

/* For the agent: the peer is ready, has answered, could not map the ring, or is lost. */
void forward_resume_queue(struct peer *peer);
void forward_answered(struct peer *peer);
void forward_lend_again(struct peer *peer);
void forward_fail_all(struct peer *peer);

void forward_free(struct peer *peer);

#endif
