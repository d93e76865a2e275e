// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/operation.h"

#include "librdmacm-ext/event/event.h"
#include "librdmacm-ext/export/binding.h"
#include "librdmacm-ext/import/importer.h"

struct update {
	uint64_t ticket, previous;
	bool has_waiters;
};

/*
 * We update the counter and then look for waiters; lot_add() counts a waiter, who then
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

static int copy_locally(const struct event *event, const struct operation *operation)
{
	int error = operation_check_bounds(operation, event->window_size);

	if (error || !operation->length)
		return error;
	if (operation->kind == OP_WRITE)
		memmove(event->window + operation->offset, operation->data, operation->length);
	else
		memmove(operation->data, event->window + operation->offset, operation->length);
	return 0;
}

static int update_locally(rdma_sync_t handle, struct operation *operation)
{
	struct update update;
	struct event *event;
	uint64_t *counter;
	int error;

	for (;;) {
		event = event_pin(handle);
		if (!event)
			return EBADF;
		if (operation->kind == OP_SET)
			event->updater_died = false;
		counter = event->updatable;
		if (counter)
			break;
		unpin();
		error = binding_perform(handle, operation);
		if (error != EAGAIN)
			return error;
	}
	update = update_counter(event, counter, operation->kind, operation->value);
	unpin();
	operation->previous = update.previous;
	if (update.has_waiters)
		event_updated(handle, update.ticket, update.previous, operation_result(operation));
	return 0;
}

int operation_perform(rdma_sync_t handle, struct operation *operation)
{
	if (is_remote(handle))
		return importer_perform(handle, operation);
	if (operation->kind == OP_GET)
		return event_get(handle, &operation->previous);
	if (operation_copies(operation)) {
		struct event *event = event_pin(handle);
		int error = event ? copy_locally(event, operation) : EBADF;

		unpin();
		if (error || !operation->value)
			return error;
		operation->kind = OP_ADD;
		operation->length = 0;
	}
	return update_locally(handle, operation);
}

static __attribute__((noinline)) int access_counter(rdma_sync_t handle, uint64_t value,
						    uint64_t *previous, enum operation_kind kind)
{
	struct operation operation = { .kind = kind, .value = value };
	int error = operation_perform(handle, &operation);

	if (!error)
		api_store(previous, operation.previous);
	return api_result(error);
}

int rdma_sync_get(rdma_sync_t event, uint64_t *value)
{
	uint64_t seen;

	if (event_get(event, &seen))
		return access_counter(event, 0, value, OP_GET);
	api_store(value, seen);
	return 0;
}

static __attribute__((noinline)) int announce_add(rdma_sync_t handle, uint64_t amount,
						  uint64_t ticket, uint64_t previous)
{
	event_updated(handle, ticket, previous, previous + amount);
	return 0;
}

static COLD int unpin_and_add(rdma_sync_t handle, uint64_t amount, uint64_t *previous)
{
	unpin();
	return access_counter(handle, amount, previous, OP_ADD);
}

/* update_locally() for the common case, written so that it needs no stack frame and no jump. */
int rdma_sync_add(rdma_sync_t event, uint64_t amount, uint64_t *previous)
{
	struct event *slot = event_slot(event);
	struct update update;
	uint64_t *counter;

	if (unlikely(!slot || !pinner.unfenced))
		return access_counter(event, amount, previous, OP_ADD);
	pin_unfenced(slot);
	if (unlikely(!object_is(&slot->object, event)))
		return unpin_and_add(event, amount, previous);
	counter = slot->updatable;
	if (unlikely(!counter))
		return unpin_and_add(event, amount, previous);
	update = update_counter(slot, counter, OP_ADD, amount);
	unpin();
	api_store(previous, update.previous);
	if (unlikely(update.has_waiters))
		return announce_add(event, amount, update.ticket, update.previous);
	return 0;
}

int rdma_sync_set(rdma_sync_t event, uint64_t value, uint64_t *previous)
{
	return access_counter(event, value, previous, OP_SET);
}

int rdma_sync_post_add(rdma_sync_t event, uint64_t amount)
{
	int error = is_remote(event) ? importer_post_add(event, amount) : EAGAIN;

	return error == EAGAIN ? rdma_sync_add(event, amount, NULL) : api_result(error);
}

int rdma_sync_flush(rdma_sync_t event)
{
	int error = is_remote(event) ?
			    importer_flush(event) :
			    binding_perform(event, &(struct operation){ .kind = OP_FLUSH });

	return api_result(error == EAGAIN ? 0 : error);
}

static int copy(rdma_sync_t event, enum operation_kind kind, uint64_t offset, void *data,
		size_t length, uint64_t signal)
{
	struct operation operation = {
		.kind = kind, .value = signal, .offset = offset, .data = data, .length = length
	};

	return api_result(operation_perform(event, &operation));
}

int rdma_sync_write(rdma_sync_t event, uint64_t offset, const void *data, size_t length,
		    uint64_t signal)
{
	return copy(event, OP_WRITE, offset, (void *)data, length, signal);
}

int rdma_sync_read(rdma_sync_t event, uint64_t offset, void *data, size_t length, uint64_t signal)
{
	return copy(event, OP_READ, offset, data, length, signal);
}
