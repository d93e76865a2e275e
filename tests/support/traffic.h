/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Endless two-way traffic over several connections that share one CQ, SRQ and
 * completion channel. Every completion is checked: each request ends once and
 * in order, and each message arrives once, in order and whole.
 */
#ifndef TESTS_SUPPORT_TRAFFIC_H
#define TESTS_SUPPORT_TRAFFIC_H

#include "tests/support/harness.h"

#define HUB_RECEIVES 32
#define HUB_FLOWS 2

struct flow {
	struct endpoint *ep; /* NULL if the flow is not in use */
	uint64_t posted, completed;
	uint32_t sent, received; /* messages */
	uint64_t added; /* atomics that have completed */
	bool one_sided; /* post no sends; set before the first turn */
	bool may_fail, failed;
	uint64_t doomed_from; /* no request from this one on may succeed */
};

struct hub {
	struct endpoint_options options;
	struct ibv_mr *inbox;
	uint64_t arrivals[HUB_RECEIVES]; /* how often each receive has completed */
	struct flow flows[HUB_FLOWS];
};

struct hub *hub_open(void);

/* Fills the send queues of the flows that have not failed. */
void hub_post(struct hub *hub);

/* Checks what has completed. */
void hub_poll(struct hub *hub);

/* Posts, waits for a completion event, and polls. */
void hub_turn(struct hub *hub);

/* Forks a child that does nothing but take turns, and connects to it. */
struct flow *hub_add_child(struct hub *hub, int index);
void flow_close(struct flow *flow);

#endif
