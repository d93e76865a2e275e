/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A server and its one client, each with a counter that the other adds to. Failures exit. */
#ifndef SYNC_PERF_SESSION_H
#define SYNC_PERF_SESSION_H

#include <rdma/rdma_sync.h>

#include "tools/sync-perf/options.h"

#define SHARED_FIGURES 2

struct session {
	rdma_sync_t ours;
	rdma_sync_t theirs;
	rdma_sync_t control; /* the server's */
	unsigned int how;
	bool is_client;
};

/* Returns when both sides are ready. A server's options get the client's iterations. */
struct session session_open(struct options *options);
void session_close(const struct session *session);

/* Starts an add of 1 to their counter. */
void session_add(const struct session *session);
/* Returns when those adds have all taken effect. */
void session_flush(const struct session *session);
/* Returns when our counter is at `total`, and fails if it has gone past. */
void session_await(const struct session *session, uint64_t total);
/* Gives the server the client's figures. */
void session_share(const struct session *session, uint64_t figures[SHARED_FIGURES]);

#endif
