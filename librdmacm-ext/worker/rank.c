// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How ranks wait for each other: messages and the barrier. */
#include <stdlib.h>

#include "librdmacm-ext/worker/worker.h"

void rank_init(struct rank *rank, int number)
{
	rank->number = number;
	TAILQ_INIT(&rank->messages);
}

void rank_drop_messages(struct rank *rank)
{
	for (struct message *message = TAILQ_FIRST(&rank->messages), *next; message;
	     message = next) {
		next = TAILQ_NEXT(message, fifo_entry);
		free(message);
	}
}

/* Relaxed, since a spinner takes the lock before it believes this. */
static uint32_t wakes_of(const struct rank *rank)
{
	return atomic_load_explicit(&rank->wakes, memory_order_relaxed);
}

void rank_wake(struct rank *rank)
{
	atomic_store_explicit(&rank->wakes, wakes_of(rank) + 1, memory_order_relaxed);
	waitq_wake(&rank->waitq);
}

/* Wakes those who wait for that rank, alone or with all the others. */
static void wake_workers(struct group *group, int awaited)
{
	for (int number = 0; number < group->size; number++) {
		struct rank *rank = group_rank(group, number);

		if (rank->awaited == awaited || rank->awaited == RDMA_SYNC_ALL_RANKS)
			rank_wake(rank);
	}
}

/* The owner may be several threads, each waiting for something else. */
void group_announce_stop(struct group *group, int stopped)
{
	group->stopped++;
	wake_workers(group, stopped);
	rank_wake(group->owner);
}

/* An error comes only if the lock was never dropped, so what the caller last saw still holds. */
int rank_wait(struct group *group, struct rank *rank, int awaited, uint64_t deadline)
{
	uint32_t wakes = wakes_of(rank);
	uint64_t now = monotonic_ns();
	uint64_t spin_end = min_u64(deadline, now + SPIN_NS);

	if (rank->cancelled)
		return ECANCELED;
	if (now >= deadline)
		return ETIMEDOUT;
	rank->awaited = awaited;
	lock_drop(&group->lock);
	while (wakes_of(rank) == wakes && monotonic_ns() < spin_end)
		cpu_relax();
	lock_take(&group->lock);
	if (wakes_of(rank) == wakes)
		waitq_wait(&rank->waitq, &group->lock, deadline);
	return 0;
}

/* Workers that are cancelled together do not fail for each other's having stopped. */
static int no_peer_error(const struct rank *caller)
{
	return caller->cancelled ? ECANCELED : ESRCH;
}

static bool has_mailbox(const struct group *group, int rank)
{
	return rank == RDMA_SYNC_OWNER || is_worker_rank(group, rank);
}

static struct sender_queue *queue_of(const struct group *group, const struct rank *receiver,
				     int sender)
{
	return &group->queues[(receiver->number - RDMA_SYNC_OWNER) * (group->size + 1) + sender -
			      RDMA_SYNC_OWNER];
}

static int enqueue(struct group *group, struct rank *receiver, struct message *message,
		   uint64_t deadline)
{
	struct sender_queue *queue = queue_of(group, receiver, message->sender);
	struct rank *sender = group_rank(group, message->sender);

	while (!receiver->stop.reason && queue->count == RDMA_SYNC_QUEUE_DEPTH) {
		int error = rank_wait(group, sender, receiver->number, deadline);

		if (error)
			return error;
	}
	if (receiver->stop.reason)
		return no_peer_error(sender);
	*(queue->count++ ? &queue->last->next : &queue->first) = message;
	queue->last = message;
	TAILQ_INSERT_TAIL(&receiver->messages, message, fifo_entry);
	rank_wake(receiver);
	return 0;
}

static int send_message(struct group *group, int rank, const void *data, size_t length,
			uint64_t deadline)
{
	int caller = group_caller(group)->number;
	struct message *message;
	int error;

	if (!has_mailbox(group, rank) || rank == caller || (length && !data))
		return EINVAL;
	message =
		length < PTRDIFF_MAX - sizeof(*message) ? malloc(sizeof(*message) + length) : NULL;
	if (!message)
		return ENOMEM;
	message->next = NULL;
	message->sender = caller;
	message->length = length;
	if (length)
		memcpy(message->data, data, length);

	lock_take(&group->lock);
	error = enqueue(group, group_rank(group, rank), message, deadline);
	lock_drop(&group->lock);
	if (error)
		free(message);
	return error;
}

int rdma_sync_send(rdma_sync_group_t group, int rank, const void *data, size_t length,
		   int64_t timeout_ns)
{
	return WITH_GROUP(group, send_message, rank, data, length, deadline_after(timeout_ns));
}

/* A receive, and what it found. */
struct reception {
	int sender;
	void *data;
	size_t size;
	size_t length;
};

static struct message *oldest(const struct group *group, const struct rank *receiver, int sender)
{
	if (sender == RDMA_SYNC_ANY_RANK)
		return TAILQ_FIRST(&receiver->messages);
	return queue_of(group, receiver, sender)->first;
}

/* A worker that waits for anybody may always hear from the owner. */
static bool nobody_can_send(const struct group *group, const struct rank *receiver, int sender)
{
	if (sender != RDMA_SYNC_ANY_RANK)
		return group_rank(group, sender)->stop.reason;
	return receiver == group->owner && group->stopped == group->size;
}

static int dequeue(struct group *group, struct reception *reception, uint64_t deadline,
		   struct message **taken)
{
	struct rank *receiver = group_caller(group);
	struct message *message;
	struct sender_queue *queue;

	while (!(message = oldest(group, receiver, reception->sender))) {
		int error = nobody_can_send(group, receiver, reception->sender) ?
				    no_peer_error(receiver) :
				    rank_wait(group, receiver, reception->sender, deadline);

		if (error)
			return error;
	}
	reception->sender = message->sender;
	reception->length = message->length;
	if (message->length > reception->size)
		return EMSGSIZE;
	TAILQ_REMOVE(&receiver->messages, message, fifo_entry);
	queue = queue_of(group, receiver, message->sender);
	queue->first = message->next;
	if (queue->count-- == RDMA_SYNC_QUEUE_DEPTH)
		rank_wake(group_rank(group, message->sender));
	*taken = message;
	return 0;
}

static int receive_message(struct group *group, struct reception *reception, uint64_t deadline)
{
	int rank = reception->sender;
	struct message *message = NULL;
	int error;

	if ((rank != RDMA_SYNC_ANY_RANK && !has_mailbox(group, rank)) ||
	    rank == group_caller(group)->number || (reception->size && !reception->data))
		return EINVAL;
	lock_take(&group->lock);
	error = dequeue(group, reception, deadline, &message);
	lock_drop(&group->lock);
	if (message && message->length)
		memcpy(reception->data, message->data, message->length);
	free(message);
	return error;
}

int rdma_sync_receive(rdma_sync_group_t group, int rank, void *data, size_t size,
		      int64_t timeout_ns, int *sender, size_t *length)
{
	struct reception reception = { .sender = rank, .data = data, .size = size };
	int result = WITH_GROUP(group, receive_message, &reception, deadline_after(timeout_ns));

	if (sender)
		*sender = reception.sender;
	if (length)
		*length = reception.length;
	return result;
}

/* A caller that fails has not arrived. */
static int arrive(struct group *group, struct rank *caller, uint64_t deadline)
{
	uint64_t passed = group->barriers;
	int error = 0;

	if (++group->arrived == group->size) {
		group->arrived = 0;
		group->barriers++;
		wake_workers(group, RDMA_SYNC_ALL_RANKS);
	}
	while (!error && group->barriers == passed)
		error = group->stopped ? no_peer_error(caller) :
					 rank_wait(group, caller, RDMA_SYNC_ALL_RANKS, deadline);
	if (error)
		group->arrived--;
	return error;
}

int rdma_sync_group_barrier(const struct rdma_sync_worker *self, int64_t timeout_ns)
{
	struct worker *worker = worker_self(self);
	int error;

	if (!worker)
		return api_result(EPERM);
	lock_take(&worker->group->lock);
	error = arrive(worker->group, &worker->rank, deadline_after(timeout_ns));
	lock_drop(&worker->group->lock);
	return api_result(error);
}
