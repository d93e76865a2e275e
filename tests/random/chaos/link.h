/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A worker's end of a connection, from its making to its end, and which errors it may see. */
#ifndef TESTS_RANDOM_CHAOS_LINK_H
#define TESTS_RANDOM_CHAOS_LINK_H

#include "tests/random/chaos/stream.h"

/* What a worker's links share. */
struct home {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct inbox shared; /* if it has an SRQ */
};

struct link {
	struct home *home;
	uint32_t id; /* of the connection, or 0 */
	struct stream stream;
	struct inbox inbox; /* unless the home has an SRQ */
	struct area revoked[2]; /* the previous connection's, watched for late arrivals */
	uint64_t posted_at[WINDOW];
	uint64_t doomed_from; /* this request and later ones were posted after the other's death */
	bool failed;
	bool last_wqe_reached;
	bool emptied; /* the CQ has been polled dry since nothing more could complete */
};

void link_open(struct link *link, struct home *home, uint32_t id, int side);

/* Takes the next step, if it can. A link that is not `wanted` ends, and its id becomes 0. */
void link_advance(struct link *link, bool wanted);

void link_complete(struct link *link, const struct ibv_wc *wc);
void link_take_event(struct link *link, enum ibv_event_type event);
void link_note_empty_cq(struct link *link);

#endif
