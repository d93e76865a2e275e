// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tagged transfers: requests on a context that only the worker's thread polls. */
#include "librdmacm-ext/worker/worker.h"

#define POLL_BATCH 16

static void account(struct transfers *transfers, const struct rdma_sync_completion *completion)
{
	uint64_t tag = completion->user_data;

	/* The completion that announces a cancellation has no tag. */
	if (tag >= RDMA_SYNC_TAGS)
		return;
	if (!transfers->unreported[tag])
		transfers->unreported[tag] = completion->status;
	if (--transfers->pending[tag])
		return;
	transfers->busy &= ~BIT(tag);
	transfers->status[tag] = transfers->unreported[tag];
}

/* Takes all that have completed, having waited for the first. */
static int reap(struct transfers *transfers, int64_t timeout_ns)
{
	struct rdma_sync_completion completions[POLL_BATCH];
	int count;

	do {
		count = rdma_sync_poll(transfers->async, completions, POLL_BATCH, timeout_ns);
		for (int i = 0; i < count; i++)
			account(transfers, &completions[i]);
		timeout_ns = 0;
	} while (count == POLL_BATCH);
	return count < 0 ? errno : 0;
}

static bool lies_in(const void *data, size_t length, const void *area, size_t size)
{
	size_t offset = (uintptr_t)data - (uintptr_t)area;

	return offset <= size && length <= size - offset;
}

static int start(const struct rdma_sync_worker *self, unsigned int tag,
		 enum rdma_sync_action action, rdma_sync_t event, uint64_t offset, void *data,
		 size_t length, uint64_t signal)
{
	struct rdma_sync_request request = { .user_data = tag,
					     .action = action,
					     .target = event,
					     .value = signal,
					     .offset = offset,
					     .data = data,
					     .length = length };
	struct worker *worker = worker_self(self);
	struct transfers *transfers;

	if (!worker)
		return EPERM;
	if (worker->rank.cancelled)
		return ECANCELED;
	if (tag >= RDMA_SYNC_TAGS)
		return EINVAL;
	if (length && !lies_in(data, length, self->store, self->store_size) &&
	    !lies_in(data, length, self->buffer, self->buffer_size))
		return EFAULT;
	transfers = &worker->transfers;
	/* A worker that never waits must not pile up completions. */
	reap(transfers, 0);
	if (rdma_sync_post(transfers->async, &request, sizeof(request), NULL))
		return errno;
	transfers->pending[tag]++;
	transfers->busy |= BIT(tag);
	transfers->status[tag] = EINPROGRESS;
	return 0;
}

int rdma_sync_start_write(const struct rdma_sync_worker *self, unsigned int tag, rdma_sync_t event,
			  uint64_t offset, const void *data, size_t length, uint64_t signal)
{
	return api_result(
		start(self, tag, RDMA_SYNC_WRITE, event, offset, (void *)data, length, signal));
}

int rdma_sync_start_read(const struct rdma_sync_worker *self, unsigned int tag, rdma_sync_t event,
			 uint64_t offset, void *data, size_t length, uint64_t signal)
{
	return api_result(start(self, tag, RDMA_SYNC_READ, event, offset, data, length, signal));
}

static int await_tags(struct worker *worker, uint32_t tags, uint64_t deadline)
{
	struct transfers *transfers = &worker->transfers;
	int error = reap(transfers, 0);

	while (!error && transfers->busy & tags) {
		uint64_t now = monotonic_ns();

		if (worker->rank.cancelled)
			return ECANCELED;
		if (now >= deadline)
			return ETIMEDOUT;
		error = reap(transfers,
			     deadline == NEVER ? RDMA_SYNC_FOREVER : (int64_t)(deadline - now));
	}
	return error;
}

/* Returns the failure of the lowest tag. The others' stay in the status array. */
static int report_failures(struct transfers *transfers, uint32_t tags)
{
	int error = 0;

	for (; tags; tags &= tags - 1) {
		int *unreported = &transfers->unreported[__builtin_ctz(tags)];

		if (!error)
			error = *unreported;
		*unreported = 0;
	}
	return error;
}

int rdma_sync_wait_tags(const struct rdma_sync_worker *self, uint32_t tags, int64_t timeout_ns)
{
	struct worker *worker = worker_self(self);
	int error;

	if (!worker)
		return api_result(EPERM);
	error = await_tags(worker, tags, deadline_after(timeout_ns));
	return api_result(error ? error : report_failures(&worker->transfers, tags));
}
