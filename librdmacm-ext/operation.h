/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An access to an event's counter or window, wherever the event is. */
#ifndef LIBRDMACM_EXT_OPERATION_H
#define LIBRDMACM_EXT_OPERATION_H

#include <sys/queue.h>

#include "librdmacm-ext/parker.h"

enum operation_kind {
	OP_GET,
	OP_ADD,
	OP_SET,
	OP_WRITE,
	OP_READ
};

/* Memory as a device names it. */
struct place {
	uint64_t address;
	uint32_t key;
};

struct operation {
	enum operation_kind kind;
	uint64_t value; /* to add or to set; a copy's signal */
	uint64_t offset;
	void *data;
	size_t length;
	struct task *completion; /* NULL: the caller waits */

	uint64_t previous;
	int status;

	/* The rest belongs to the link that carries it, under the service lock. */
	STAILQ_ENTRY(operation) backlog;
	struct place counter;
	size_t copied; /* bytes for which requests are posted */
	struct ibv_mr *mr;
	struct buffer *buffer; /* that lent the MR */
	rdma_sync_t local_event; /* whose waiters are to be told, with the ticket */
	uint64_t ticket;
	struct parker *parker;
	bool done;
};

static inline bool operation_copies(const struct operation *operation)
{
	return operation->kind == OP_WRITE || operation->kind == OP_READ;
}

static inline bool operation_updates(const struct operation *operation)
{
	return operation_copies(operation) ? operation->value : operation->kind != OP_GET;
}

static inline int operation_check_bounds(const struct operation *operation, uint64_t window_size)
{
	if (operation->length && !operation->data)
		return EINVAL;
	if (operation->offset > window_size || operation->length > window_size - operation->offset)
		return ERANGE;
	return 0;
}

/* Returns the outcome; or EINPROGRESS, and its completion will run once the status is stored. */
int operation_perform(rdma_sync_t event, struct operation *operation);

#endif
