/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Groups of workers. A group's lock guards its ranks, its barrier and its users, and is
 * never held across a call on an event. A worker's transfers belong to its thread alone.
 */
#ifndef LIBRDMACM_EXT_WORKER_WORKER_H
#define LIBRDMACM_EXT_WORKER_WORKER_H

#include <pthread.h>
#include <sys/queue.h>

#include "librdmacm-ext/base/pool.h"
#include "librdmacm-ext/event/parker.h"
#include "librdmacm-ext/rdma_sync_worker.h"

struct message {
	TAILQ_ENTRY(message) fifo_entry;
	struct message *next; /* in its sender_queue */
	int sender;
	size_t length;
	char data[];
};

/* One rank's messages to another. All zeros is empty, so an unused one is never touched. */
struct sender_queue {
	struct message *first, *last;
	unsigned int count;
};

/* A worker or the owner, as the others see it. */
struct rank {
	int number;
	int awaited; /* the rank whose stopping would end a worker's wait; or any, or all */
	struct waitq waitq;
	_Atomic uint32_t wakes; /* also read without the lock, by those who spin */
	_Atomic bool cancelled; /* and by its own thread */
	struct rdma_sync_stop stop; /* no reason yet while it runs */
	TAILQ_HEAD(, message) messages;
};

struct transfers {
	rdma_sync_async_t async;
	uint32_t busy; /* a bit for each tag with some pending */
	uint32_t pending[RDMA_SYNC_TAGS];
	int unreported[RDMA_SYNC_TAGS];
	int status[RDMA_SYNC_TAGS];
};

struct worker {
	struct rdma_sync_worker view;
	struct group *group;
	int (*entry)(const struct rdma_sync_worker *self, const struct rdma_sync_completion *cause);
	pthread_t thread;
	bool has_thread;
	struct rdma_sync_stop outcome; /* its thread's, until the rank shows it */
	struct transfers transfers;
	struct rank rank;
};

struct group {
	struct object object;
	struct lock lock;
	struct worker *workers;
	int size;
	int stopped;
	int arrived;
	uint64_t barriers;
	unsigned int users; /* calls in progress, which the destroyer waits for */
	_Atomic bool closing;
	struct rank *owner;
	struct sender_queue *queues; /* by receiver and then by sender, each from the owner up */
};

/* Returns the group, which lasts until group_leave(); or NULL if the handle is stale. */
struct group *group_enter(rdma_sync_group_t handle);
void group_leave(struct group *group);

/* The body of a public call: function(group, ...) returns 0 or an errno. */
#define WITH_GROUP(handle, function, ...)                                     \
	({                                                                    \
		struct group *entered = group_enter(handle);                  \
		int error = entered ? function(entered, __VA_ARGS__) : EBADF; \
                                                                              \
		if (entered)                                                  \
			group_leave(entered);                                 \
		api_result(error);                                            \
	})

static inline bool is_worker_rank(const struct group *group, int rank)
{
	return rank >= 0 && rank < group->size;
}

static inline struct rank *group_rank(const struct group *group, int rank)
{
	return rank == RDMA_SYNC_OWNER ? group->owner : &group->workers[rank].rank;
}

/* The rank that the calling thread has in the group. */
struct rank *group_caller(const struct group *group);

void rank_init(struct rank *rank, int number);
void rank_drop_messages(struct rank *rank);

/* rank_wake(), group_announce_stop() and rank_wait() need the group's lock. */
void rank_wake(struct rank *rank);
void group_announce_stop(struct group *group, int stopped);
/* Drops the lock until the rank is woken. Returns 0, ETIMEDOUT or ECANCELED. */
int rank_wait(struct group *group, struct rank *rank, int awaited, uint64_t deadline);

/* Even if that fails, the worker is to be cancelled, joined and released. */
int worker_start(struct group *group, int rank, const struct rdma_sync_worker_attr *attr);
void workers_cancel(struct group *group, int first, int end);
void worker_join(struct worker *worker);
void worker_release(struct worker *worker);

/* NULL unless the calling thread is that worker. */
struct worker *worker_self(const struct rdma_sync_worker *self);

#endif
