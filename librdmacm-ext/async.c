// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Async contexts. A request waits, acts and completes; each step is a task, which the
 * thread that ended the step before runs once it has dropped its locks.
 */
#include <infiniband/verbs.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "librdmacm-ext/dispatch.h"
#include "librdmacm-ext/service/progress.h"

LIST_HEAD(request_list, request);

/* The lock guards all that follows it. */
struct async {
	struct object object;
	struct rdma_sync_async_attr attr;
	struct lock lock;
	struct request_list requests; /* until they are consumed */
	size_t pending; /* of those, how many are yet to complete */
	STAILQ_HEAD(, request) completed;
	_Atomic bool has_completions; /* also read without the lock, by pollers that spin */
	_Atomic bool closing; /* and by posters */
	bool makes_progress; /* a request has named an event with a progress callback */
	struct waitq waitq; /* pollers, and the destroyer */
	int fd;
};

/* It has one reference until it is consumed, and others while it is being posted or cancelled. */
struct request {
	struct object object;
	LIST_ENTRY(request) entry;
	struct waiter waiter;
	struct task step;
	struct async *async; /* which is not freed while a request is pending */
	STAILQ_ENTRY(request) completed;
	struct rdma_sync_request posted;
	struct operation operation;
	_Atomic bool joined;
};

static const enum operation_kind operation_kinds[] = {
	[RDMA_SYNC_ADD] = OP_ADD,
	[RDMA_SYNC_SET] = OP_SET,
	[RDMA_SYNC_WRITE] = OP_WRITE,
	[RDMA_SYNC_READ] = OP_READ,
};

static struct async *async_get(rdma_sync_async_t handle)
{
	return object_get(POOL_ASYNC, sizeof(struct async), handle);
}

static void set_readable(struct async *async, bool readable)
{
	eventfd_t ignored;

	if (async->has_completions == readable)
		return;
	/* A poller takes the lock before it believes this. */
	atomic_store_explicit(&async->has_completions, readable, memory_order_relaxed);
	if (readable)
		waitq_wake(&async->waitq);
	if (async->fd >= 0 && readable)
		eventfd_write(async->fd, 1);
	else if (async->fd >= 0)
		eventfd_read(async->fd, &ignored);
}

static void discard(struct request *request)
{
	object_retire(&request->object, request->object.name);
	object_put(&request->object);
}

static void consume(struct request *request)
{
	LIST_REMOVE(request, entry);
	discard(request);
}

static struct rdma_sync_completion completion_of(const struct request *request)
{
	return (struct rdma_sync_completion){ .user_data = request->posted.user_data,
					      .value = request->waiter.value,
					      .previous = request->operation.previous,
					      .status = request->operation.status };
}

static void end_pending(struct request *request, bool queue)
{
	struct async *async = request->async;

	lock_take(&async->lock);
	async->pending--;
	if (queue) {
		STAILQ_INSERT_TAIL(&async->completed, request, completed);
		set_readable(async, true);
	} else {
		consume(request);
	}
	if (async->closing)
		waitq_wake(&async->waitq);
	lock_drop(&async->lock);
}

static void complete(struct task *task)
{
	struct request *request = container_of(task, struct request, step);
	const struct rdma_sync_async_attr *attr = &request->async->attr;
	struct rdma_sync_completion completion = completion_of(request);
	bool wanted = completion.status || !(request->posted.flags & RDMA_SYNC_QUIET);

	if (wanted && attr->handler)
		attr->handler(attr->argument, &completion);
	end_pending(request, wanted && !attr->handler);
}

static int take_action(struct request *request)
{
	const struct rdma_sync_request *posted = &request->posted;
	struct ibv_send_wr *bad_wr;

	if (posted->action == RDMA_SYNC_NOTHING)
		return 0;
	if (posted->action == RDMA_SYNC_POST_SEND)
		return ibv_post_send(posted->qp, posted->wr, &bad_wr);
	request->operation.kind = operation_kinds[posted->action];
	request->operation.value = posted->value;
	request->operation.completion = &request->step;
	if (operation_copies(&request->operation)) {
		request->operation.offset = posted->offset;
		request->operation.data = posted->data;
		request->operation.length = posted->length;
	}
	return operation_perform(posted->target, &request->operation);
}

static void act(struct task *task)
{
	struct request *request = container_of(task, struct request, step);
	int status = request->waiter.status;

	task->run = complete;
	if (!status)
		status = take_action(request);
	if (status == EINPROGRESS)
		return;
	request->operation.status = status;
	complete(task);
}

static void wake(struct waiter *waiter)
{
	defer_task(&container_of(waiter, struct request, waiter)->step);
}

/* The caller has a reference. */
static bool cancel(struct request *request)
{
	struct async *async = request->async;

	if (!request->joined || !waiter_leave(&request->waiter))
		return false;
	lock_take(&async->lock);
	waiter_finish(&request->waiter, ECANCELED, 0);
	lock_drop(&async->lock);
	return true;
}

static int check_action(const struct rdma_sync_request *posted)
{
	struct rdma_sync_info info;

	if (posted->flags & ~RDMA_SYNC_QUIET || posted->action > RDMA_SYNC_POST_SEND)
		return EINVAL;
	if (posted->action == RDMA_SYNC_POST_SEND)
		return posted->qp && posted->wr ? 0 : EINVAL;
	if (posted->action == RDMA_SYNC_NOTHING)
		return 0;
	return rdma_sync_query(posted->target, &info, sizeof(info)) ? errno : 0;
}

static int prepare(struct request *request, struct async *async,
		   const struct rdma_sync_request *posted)
{
	request->async = async;
	request->posted = *posted;
	request->waiter = (struct waiter){ .event = posted->when.event, .wake = wake };
	request->operation = (struct operation){};
	request->step.run = act;
	request->joined = false;
	/* A handle that was never filled in must not pass for a condition that is met. */
	if (!posted->when.event && (posted->when.how || posted->when.operand || posted->when.mask))
		return EBADF;
	if (posted->when.event && condition_parse(&request->waiter.condition, &posted->when))
		return EINVAL;
	return check_action(posted);
}

static int admit(struct async *async, struct request *request)
{
	int error;

	lock_take(&async->lock);
	error = async->closing ? EBADF : 0;
	if (progress_is_needed(request->posted.when.event) ||
	    progress_is_needed(request->posted.target))
		async->makes_progress = true;
	if (!error) {
		LIST_INSERT_HEAD(&async->requests, request, entry);
		async->pending++;
	}
	if (!error && !request->posted.when.event)
		wake(&request->waiter);
	lock_drop(&async->lock);
	return error;
}

static int start_waiting(struct async *async, struct request *request)
{
	int error = waiter_join(&request->waiter, true);

	if (error) {
		end_pending(request, false);
		return error;
	}
	/* The destroyer sets `closing` and then reads `joined`, so one of us cancels it. */
	request->joined = true;
	if (async->closing)
		cancel(request);
	return 0;
}

static int post(struct async *async, const struct rdma_sync_request *posted,
		rdma_sync_request_t *id)
{
	struct request *request = pool_allocate(POOL_REQUEST, sizeof(*request));
	int error;

	if (!request)
		return ENOMEM;
	error = prepare(request, async, posted);
	request->object.references++;
	api_store(id, object_publish(&request->object));
	if (!error)
		error = admit(async, request);
	if (error)
		discard(request);
	else if (posted->when.event)
		error = start_waiting(async, request);
	object_put(&request->object);
	return error;
}

int rdma_sync_post(rdma_sync_async_t async, const struct rdma_sync_request *request,
		   size_t request_size, rdma_sync_request_t *id)
{
	struct rdma_sync_request copy;
	struct async *context;
	int error;

	if (!request || api_copy_in(&copy, sizeof(copy), request, request_size))
		return api_result(EINVAL);
	context = async_get(async);
	if (!context)
		return api_result(EBADF);
	error = post(context, &copy, id);
	object_put(&context->object);
	return api_result(error);
}

int rdma_sync_cancel(rdma_sync_request_t id)
{
	struct request *request = object_get(POOL_REQUEST, sizeof(*request), id);
	bool cancelled;

	if (!request)
		return api_result(handle_tag(id) == POOL_REQUEST ? EALREADY : EBADF);
	cancelled = cancel(request);
	object_put(&request->object);
	return api_result(cancelled ? 0 : EALREADY);
}

static int take_completions(struct async *async, struct rdma_sync_completion *completions, int max)
{
	struct request *request;
	int count = 0;

	while (count < max && (request = STAILQ_FIRST(&async->completed))) {
		STAILQ_REMOVE_HEAD(&async->completed, completed);
		completions[count++] = completion_of(request);
		consume(request);
	}
	set_readable(async, !STAILQ_EMPTY(&async->completed));
	return count;
}

static bool await_change(struct async *async, uint64_t deadline)
{
	return progress_wait(async->makes_progress ? EVERY_EVENT : 0, &async->waitq, &async->lock,
			     deadline);
}

static void spin_for_completion(const struct async *async, uint64_t deadline)
{
	deadline = min_u64(deadline, monotonic_ns() + SPIN_NS);
	while (!async->has_completions && monotonic_ns() < deadline)
		cpu_relax();
}

int rdma_sync_poll(rdma_sync_async_t async, struct rdma_sync_completion *completions, int max,
		   int64_t timeout_ns)
{
	uint64_t deadline = timeout_ns ? deadline_after(timeout_ns) : 0;
	struct async *context;
	int count;

	if (!completions || max < 1)
		return api_result(EINVAL);
	context = async_get(async);
	if (!context)
		return api_result(EBADF);
	if (timeout_ns)
		spin_for_completion(context, deadline);
	lock_take(&context->lock);
	while (timeout_ns && !context->has_completions && !context->closing &&
	       await_change(context, deadline))
		;
	count = context->closing ? -1 : take_completions(context, completions, max);
	lock_drop(&context->lock);
	object_put(&context->object);
	return count < 0 ? api_result(EIDRM) : count;
}

int rdma_sync_async_fd(rdma_sync_async_t async)
{
	struct async *context = async_get(async);
	int error = EBADF, fd;

	if (!context)
		return api_result(EBADF);
	lock_take(&context->lock);
	if (context->fd < 0 && !context->closing) {
		context->fd = eventfd(context->has_completions, EFD_CLOEXEC | EFD_NONBLOCK);
		error = errno;
	}
	fd = context->fd;
	lock_drop(&context->lock);
	object_put(&context->object);
	return fd < 0 ? api_result(error) : fd;
}

int rdma_sync_create_async(const struct rdma_sync_async_attr *attr, size_t attr_size,
			   rdma_sync_async_t *async)
{
	struct rdma_sync_async_attr copy;
	struct async *context;

	if (!async || api_copy_in(&copy, sizeof(copy), attr, attr_size))
		return api_result(EINVAL);
	context = pool_allocate(POOL_ASYNC, sizeof(*context));
	if (!context)
		return api_result(ENOMEM);
	context->attr = copy;
	LIST_INIT(&context->requests);
	context->pending = 0;
	STAILQ_INIT(&context->completed);
	context->has_completions = context->closing = false;
	context->makes_progress = false;
	context->fd = -1;
	*async = object_publish(&context->object);
	return 0;
}

/* The list may change while the lock is dropped. Those that we have tried go on one of our own. */
static void cancel_pending(struct async *async, struct request_list *tried)
{
	for (struct request *request; (request = LIST_FIRST(&async->requests));) {
		LIST_REMOVE(request, entry);
		LIST_INSERT_HEAD(tried, request, entry);
		request->object.references++;
		lock_drop(&async->lock);
		cancel(request);
		object_put(&request->object);
		lock_take(&async->lock);
	}
}

static void close_async(struct async *async)
{
	struct request_list tried = LIST_HEAD_INITIALIZER(tried);
	struct rdma_sync_completion ignored;

	lock_take(&async->lock);
	async->closing = true;
	waitq_wake(&async->waitq);
	cancel_pending(async, &tried);
	while (async->pending)
		await_change(async, NEVER);
	while (take_completions(async, &ignored, 1))
		;
	if (async->fd >= 0)
		close(async->fd);
	async->fd = -1;
	lock_drop(&async->lock);
}

int rdma_sync_destroy_async(rdma_sync_async_t async)
{
	struct async *context = pool_follow(POOL_ASYNC, sizeof(*context), async);

	/* The requests that it would wait for may be queued behind the running handler. */
	if (lock_holder.in_task)
		return api_result(EDEADLK);
	if (!context || !object_retire(&context->object, async))
		return api_result(EBADF);
	close_async(context);
	object_put(&context->object);
	return 0;
}
