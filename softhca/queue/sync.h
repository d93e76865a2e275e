/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Sync events: a counter, a key that exports it, and arms that complete on a CQ.
 *
 * An updater changes the counter and then looks for arms; arming adds one and
 * then reads the counter. Both steps are sequentially consistent, so one of the
 * two sees the other. Each update tests the arms against the value that it left,
 * so a value that is taken back at once is not missed.
 */
#ifndef SOFTHCA_QUEUE_SYNC_H
#define SOFTHCA_QUEUE_SYNC_H

#include "softhca/queue/cq.h"

struct sync {
	struct object object;
	struct sync_context *shared;
	struct cq *cq;
	struct mr *mr; /* its key, or NULL */
	uint64_t *counter;
};

/* Under the device lock. Completes every arm as flushed. Returns 0 or EBUSY. */
int sync_flush(struct sync *sync);
bool sync_serve(struct object *object);

/* The doorbells. These return 0 or an errno. */
int sync_updated(struct sync *sync, uint64_t value);
int sync_arm(struct sync *sync, const struct arbel_sync_arm *request);
int sync_disarm(struct sync *sync, uint64_t wr_id);

/* A remote update goes between these, so that it is made only if its arms can be tested. */
enum resp_status sync_begin_update(struct peer *peer, struct sync_context *sync);
void sync_end_update(struct peer *peer, struct sync_context *sync, uint64_t value);
/* Tests the arms after an update that could not wait, or has the owner's agent do so. */
void sync_announce(struct peer *peer, struct sync_context *sync, uint64_t value);

#endif
