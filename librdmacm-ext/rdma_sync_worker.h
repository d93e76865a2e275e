/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Workers: a group of ranked threads that sleep until they are activated.
 * See rdma_sync_worker(7). The conventions are those of rdma_sync.h.
 */
#ifndef RDMA_SYNC_WORKER_H
#define RDMA_SYNC_WORKER_H

#include "rdma_sync.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t rdma_sync_group_t;

#define RDMA_SYNC_GROUP_MAX 1024
#define RDMA_SYNC_TAGS 32
/* Messages that one rank may have queued at one other. */
#define RDMA_SYNC_QUEUE_DEPTH 64

/* Workers have the ranks from 0 up. Every other thread acts as the owner. */
#define RDMA_SYNC_OWNER (-1)
#define RDMA_SYNC_ANY_RANK (-2)
#define RDMA_SYNC_ALL_RANKS (-3)

/* Filled in by the library, which keeps all that it names. */
struct rdma_sync_worker {
	uint64_t comp_mask;
	rdma_sync_group_t group;
	int32_t rank;
	int32_t group_size;
	void *argument;
	void *environment;
	void *store; /* NULL for any other thread */
	size_t store_size;
	void *buffer;
	size_t buffer_size;
	const int *status; /* by tag: EINPROGRESS, 0 or an errno; NULL for any other thread */
	rdma_sync_async_t async; /* each of its completions is one activation */
	rdma_sync_t event; /* for the program's use; its window is the buffer */
	rdma_sync_t cancelled; /* these two go from 0 to 1, and are only to be read */
	rdma_sync_t stopped;
};

/* An entry function returns one of these, or fails with -1 and errno. */
enum rdma_sync_next {
	RDMA_SYNC_FINISH,
	RDMA_SYNC_RESCHEDULE,
};

struct rdma_sync_worker_attr {
	uint64_t comp_mask;
	int (*entry)(const struct rdma_sync_worker *self, const struct rdma_sync_completion *cause);
	void *argument;
	void *environment;
	size_t store_size;
	size_t buffer_size;
};

enum rdma_sync_stop_reason {
	RDMA_SYNC_RETURNED = 1,
	RDMA_SYNC_FAILED,
	RDMA_SYNC_CANCELLED,
};

struct rdma_sync_stop {
	uint64_t comp_mask;
	uint32_t reason; /* enum rdma_sync_stop_reason */
	int32_t status; /* 0 if it returned, or else an errno */
};

/* Groups */

/* One element of attrs for each rank. */
int rdma_sync_create_group(const struct rdma_sync_worker_attr *attrs, size_t attr_size, int count,
			   rdma_sync_group_t *group);
/* Cancels the workers, and waits until they have stopped. */
int rdma_sync_destroy_group(rdma_sync_group_t group);
int rdma_sync_query_worker(rdma_sync_group_t group, int rank, struct rdma_sync_worker *worker,
			   size_t worker_size);

/* These two also take RDMA_SYNC_ALL_RANKS. */
int rdma_sync_activate(rdma_sync_group_t group, int rank, uint64_t user_data);
int rdma_sync_cancel_worker(rdma_sync_group_t group, int rank);
/* Returns once the worker has stopped, for whatever reason. */
int rdma_sync_join(rdma_sync_group_t group, int rank, int64_t timeout_ns,
		   struct rdma_sync_stop *stop, size_t stop_size);

/* Messages, between workers and with the owner. A rank that has stopped is ESRCH. */

int rdma_sync_send(rdma_sync_group_t group, int rank, const void *data, size_t length,
		   int64_t timeout_ns);
/* Also takes RDMA_SYNC_ANY_RANK. */
int rdma_sync_receive(rdma_sync_group_t group, int rank, void *data, size_t size,
		      int64_t timeout_ns, int *sender, size_t *length);

/* The rest are for a worker's own thread. */

int rdma_sync_group_barrier(const struct rdma_sync_worker *self, int64_t timeout_ns);

/* As rdma_sync_write() and _read(), without waiting. The data is in the store or the buffer. */
int rdma_sync_start_write(const struct rdma_sync_worker *self, unsigned int tag, rdma_sync_t event,
			  uint64_t offset, const void *data, size_t length, uint64_t signal);
int rdma_sync_start_read(const struct rdma_sync_worker *self, unsigned int tag, rdma_sync_t event,
			 uint64_t offset, void *data, size_t length, uint64_t signal);
/* Waits for the transfers of each tag whose bit is set, and updates the status array. */
int rdma_sync_wait_tags(const struct rdma_sync_worker *self, uint32_t tags, int64_t timeout_ns);

#ifdef __cplusplus
}
#endif

#endif
