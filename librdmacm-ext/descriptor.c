// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/descriptor.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "librdmacm-ext/dispatch.h"

struct descriptor {
	struct tree_node node;
	struct waiter waiter;
	struct task signal;
	int fd; /* -1 once closed, and the pending task is to free it */
	bool finished; /* the event has failed, so it neither waits nor has a task */
};

static struct tree descriptors;
static struct lock descriptors_lock;

static void wake(struct waiter *waiter)
{
	defer_task(&container_of(waiter, struct descriptor, waiter)->signal);
}

static int await_change(struct descriptor *descriptor, uint64_t value)
{
	descriptor->waiter.condition =
		(struct condition){ .operand = value, .mask = UINT64_MAX, .how = RDMA_SYNC_NE };
	return waiter_join(&descriptor->waiter, true);
}

/* Signalling comes last, so it covers the changes that were made while nobody waited. */
static void signal_change(struct task *task)
{
	struct descriptor *descriptor = container_of(task, struct descriptor, signal);
	uint64_t value = descriptor->waiter.value;

	lock_take(&descriptors_lock);
	if (descriptor->fd < 0) {
		free(descriptor);
	} else {
		event_get(descriptor->waiter.event, &value);
		descriptor->finished = descriptor->waiter.status || await_change(descriptor, value);
		eventfd_write(descriptor->fd, 1);
	}
	lock_drop(&descriptors_lock);
}

static struct descriptor *find(rdma_sync_t event)
{
	struct tree_node *node = tree_find(&descriptors, event);

	return node ? container_of(node, struct descriptor, node) : NULL;
}

static int create(rdma_sync_t event, uint64_t value)
{
	struct descriptor *descriptor = malloc(sizeof(*descriptor));
	int error;

	if (!descriptor)
		return ENOMEM;
	*descriptor = (struct descriptor){
		.waiter = { .event = event, .internal = true, .wake = wake },
		.signal.run = signal_change,
		.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	if (descriptor->fd < 0) {
		error = errno;
		goto err_free;
	}
	error = await_change(descriptor, value);
	if (error)
		goto err_close;
	tree_insert_at(&descriptors, &descriptor->node, event);
	return 0;

err_close:
	close(descriptor->fd);
err_free:
	free(descriptor);
	return error;
}

int rdma_sync_fd(rdma_sync_t event)
{
	struct operation get = { .kind = OP_GET };
	int error = operation_perform(event, &get), fd;

	if (error)
		return api_result(error);
	lock_take(&descriptors_lock);
	error = find(event) ? 0 : create(event, get.previous);
	fd = error ? -1 : find(event)->fd;
	lock_drop(&descriptors_lock);
	return error ? api_result(error) : fd;
}

void descriptor_close(rdma_sync_t event)
{
	struct descriptor *descriptor;

	lock_take(&descriptors_lock);
	descriptor = find(event);
	if (descriptor) {
		tree_remove(&descriptors, &descriptor->node);
		close(descriptor->fd);
		descriptor->fd = -1;
		if (descriptor->finished || waiter_leave(&descriptor->waiter))
			free(descriptor);
	}
	lock_drop(&descriptors_lock);
}

/* In a child the events' handles are stale, and the waiters belong to the parent. */
AT_FORK_CHILD(forget_descriptors)
{
	descriptors = (struct tree){};
	descriptors_lock.state = LOCK_FREE;
}
