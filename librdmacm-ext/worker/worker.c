// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of one worker: a thread that calls its entry function once for each completion. */
#include "librdmacm-ext/worker/worker.h"

#include <sys/mman.h>

static THREAD_LOCAL struct worker *current;

struct worker *worker_self(const struct rdma_sync_worker *self)
{
	return current && self == &current->view ? current : NULL;
}

struct rank *group_caller(const struct group *group)
{
	return current && current->group == group ? &current->rank : group->owner;
}

/* Returns 0 or an errno. A worker has not finished until its transfers have. */
static int serve(struct worker *worker)
{
	const struct rdma_sync_worker *self = &worker->view;
	struct rdma_sync_completion cause;
	int next = RDMA_SYNC_RESCHEDULE;

	while (next == RDMA_SYNC_RESCHEDULE) {
		/* The entry function may have polled away the completion that says so. */
		if (worker->rank.cancelled)
			return ECANCELED;
		if (rdma_sync_poll(self->async, &cause, 1, RDMA_SYNC_FOREVER) < 0)
			return errno;
		if (worker->rank.cancelled)
			return ECANCELED;
		errno = 0;
		next = worker->entry(self, &cause);
	}
	if (next != RDMA_SYNC_FINISH)
		return next == -1 && errno ? errno : EINVAL;
	return rdma_sync_wait_tags(self, UINT32_MAX, RDMA_SYNC_FOREVER) ? errno : 0;
}

static struct rdma_sync_stop outcome_of(const struct worker *worker, int status)
{
	struct rdma_sync_stop stop = { .reason = RDMA_SYNC_FAILED, .status = status };

	if (!status)
		stop.reason = RDMA_SYNC_RETURNED;
	else if (status == ECANCELED && worker->rank.cancelled)
		stop.reason = RDMA_SYNC_CANCELLED;
	return stop;
}

/* Once a worker is seen to have stopped, nothing that it began touches memory any more. */
static void stop(void *argument)
{
	struct worker *worker = argument;
	struct group *group = worker->group;

	rdma_sync_destroy_async(worker->view.async);
	rdma_sync_destroy_async(worker->transfers.async);

	lock_take(&group->lock);
	worker->rank.stop = worker->outcome;
	group_announce_stop(group, worker->rank.number);
	lock_drop(&group->lock);
	rdma_sync_set(worker->view.stopped, 1, NULL);
}

static void *run(void *argument)
{
	struct worker *worker = argument;

	current = worker;
	/* This stands if the entry function ends the thread. */
	worker->outcome =
		(struct rdma_sync_stop){ .reason = RDMA_SYNC_CANCELLED, .status = ECANCELED };
	pthread_cleanup_push(stop, worker);
	worker->outcome = outcome_of(worker, serve(worker));
	pthread_cleanup_pop(true);
	return NULL;
}

/* Whole pages of its own, which a device can share without their neighbours. */
static int create_memory(void **memory, size_t size)
{
	void *pages;

	if (!size)
		return 0;
	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		return -1;
	*memory = pages;
	return rdma_sync_register(pages, size);
}

static void destroy_memory(void *memory, size_t size)
{
	if (!memory)
		return;
	rdma_sync_deregister(memory);
	munmap(memory, size);
}

static int create_events(struct rdma_sync_worker *view)
{
	struct rdma_sync_attr attr = { .window = view->buffer, .window_size = view->buffer_size };

	if (rdma_sync_create(&attr, sizeof(attr), &view->event) ||
	    rdma_sync_create(NULL, 0, &view->cancelled))
		return -1;
	return rdma_sync_create(NULL, 0, &view->stopped);
}

/* The wait that ends a sleep on the context is posted now, so that cancelling cannot fail. */
static int create_context(rdma_sync_async_t *async, rdma_sync_t cancelled)
{
	struct rdma_sync_request request = {
		.user_data = UINT64_MAX,
		.when = { cancelled, RDMA_SYNC_NE, 0, RDMA_SYNC_ALL_BITS },
	};

	if (rdma_sync_create_async(NULL, 0, async))
		return -1;
	return rdma_sync_post(*async, &request, sizeof(request), NULL);
}

int worker_start(struct group *group, int rank, const struct rdma_sync_worker_attr *attr)
{
	struct worker *worker = &group->workers[rank];
	struct rdma_sync_worker *view = &worker->view;
	int error;

	worker->entry = attr->entry;
	*view = (struct rdma_sync_worker){
		.group = group->object.name,
		.rank = rank,
		.group_size = group->size,
		.argument = attr->argument,
		.environment = attr->environment,
		.store_size = attr->store_size,
		.buffer_size = attr->buffer_size,
		.status = worker->transfers.status,
	};
	if (create_memory(&view->store, view->store_size) ||
	    create_memory(&view->buffer, view->buffer_size) || create_events(view) ||
	    create_context(&view->async, view->cancelled) ||
	    create_context(&worker->transfers.async, view->cancelled))
		return errno;
	error = pthread_create(&worker->thread, NULL, run, worker);
	worker->has_thread = !error;
	return error;
}

void workers_cancel(struct group *group, int first, int end)
{
	/* All are marked before any can stop. */
	lock_take(&group->lock);
	for (int rank = first; rank < end; rank++) {
		group_rank(group, rank)->cancelled = true;
		rank_wake(group_rank(group, rank));
	}
	lock_drop(&group->lock);
	for (int rank = first; rank < end; rank++)
		rdma_sync_set(group->workers[rank].view.cancelled, 1, NULL);
}

void worker_join(struct worker *worker)
{
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	else
		stop(worker);
}

void worker_release(struct worker *worker)
{
	const struct rdma_sync_worker *view = &worker->view;

	rank_drop_messages(&worker->rank);
	rdma_sync_destroy(view->stopped);
	rdma_sync_destroy(view->cancelled);
	destroy_memory(view->store, view->store_size);
	/* A stopped peer that could not be fenced may yet write there, so it is never reused. */
	if (rdma_sync_destroy(view->event) && errno == EBUSY)
		return;
	destroy_memory(view->buffer, view->buffer_size);
}
