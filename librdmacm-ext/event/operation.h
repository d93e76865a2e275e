/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An access to an event's counter or window, wherever the event is. */
#ifndef LIBRDMACM_EXT_EVENT_OPERATION_H
#define LIBRDMACM_EXT_EVENT_OPERATION_H

#include "librdmacm-ext/event/event.h"
#include "librdmacm-ext/event/parker.h"

enum operation_kind {
	OP_GET,
	OP_ADD,
	OP_SET,
	OP_WRITE,
	OP_READ,
	/* Only links have these. OP_FLUSH completes once all before it have. */
	OP_FLUSH,
	OP_MESSAGE,
	OP_CLOSE,
};

struct operation {
	enum operation_kind kind;
	uint64_t value; /* to add or to set; for a copy, what to add afterwards */
	uint64_t offset;
	void *data;
	size_t length;
	struct task *completion; /* NULL: the caller waits */
	bool is_poll; /* a wait's OP_GET, which times out if the exporter is slow */

	uint64_t previous;
	int status;

	/* The members below belong to the link that carries it, and are under its lock. */
	bool done, is_internal;
	STAILQ_ENTRY(operation) backlog;
	size_t progress; /* a copy's bytes, or a set's requests, that have been posted */
	struct ibv_mr *mr;
	struct buffer *buffer; /* that owns the MR, unless the operation does */
	uint64_t ticket; /* the lot's last when it began */
};

static inline bool operation_copies(const struct operation *operation)
{
	return operation->kind == OP_WRITE || operation->kind == OP_READ;
}

static inline bool operation_updates(const struct operation *operation)
{
	return operation->kind == OP_ADD || operation->kind == OP_SET ||
	       (operation_copies(operation) && operation->value);
}

/* The value that it left in the counter. */
static inline uint64_t operation_result(const struct operation *operation)
{
	return operation->value + (operation->kind == OP_SET ? 0 : operation->previous);
}

static inline int operation_check_bounds(const struct operation *operation, uint64_t window_size)
{
	if (operation->length && !operation->data)
		return EINVAL;
	if (operation->offset > window_size || operation->length > window_size - operation->offset)
		return ERANGE;
	return 0;
}

struct update {
	uint64_t ticket, previous;
	bool has_waiters;
};

/*
 * We update the counter and then read the count of waiters; lot_add() counts a waiter, which then
 * rereads the counter. All four are sequentially consistent, so one side sees the other.
 */
static ALWAYS_INLINE struct update update_counter(struct event *event, uint64_t *counter,
						  enum operation_kind kind, uint64_t value)
{
	struct update update = { .ticket = atomic_load(&event->lot.tickets) };

	update.previous = kind == OP_SET ? __atomic_exchange_n(counter, value, __ATOMIC_SEQ_CST) :
					   __atomic_fetch_add(counter, value, __ATOMIC_SEQ_CST);
	update.has_waiters = atomic_load(&event->lot.count);
	return update;
}

/*
 * Performs it on a local event. EAGAIN if the CPU may not update the counter now; a copy has
 * then been done, and the operation has become the add that signals it.
 */
int event_perform(rdma_sync_t handle, struct operation *operation);

#endif
