// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/import/importer.h"

#include "librdmacm-ext/link/connection.h"
#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/service.h"

#define CONNECT_NS (30 * NSEC_PER_SEC)
#define FIRST_PAUSE_NS NSEC_PER_MSEC
#define LONGEST_PAUSE_NS (100 * NSEC_PER_MSEC)

static const struct message close_msg = { .type = MESSAGE_CLOSE };

static struct link *link_of(const struct waiter *waiter)
{
	return pool_follow(POOL_LINK, sizeof(struct link), waiter->event);
}

static void send_wait_message(const struct waiter *waiter, enum message_type type)
{
	const struct condition *condition = &waiter->condition;

	queue_message(link_of(waiter),
		      &(struct message){ .type = type,
					 .wait = { waiter->ticket, condition->how,
						   condition->operand, condition->mask } });
}

static void cancel_proxy(struct waiter *waiter)
{
	send_wait_message(waiter, MESSAGE_CANCEL);
}

static void wake_waiter(struct lot *lot, const struct message *message)
{
	const struct condition condition = { message->wait.operand, message->wait.mask,
					     message->wait.how };
	struct waiter *waiter = lot_find(lot, &condition, message->wait.ticket);

	if (!waiter)
		return;
	waiter->unwatch = NULL;
	lot_unpark(lot, waiter, wire_error(message->status), message->value);
}

static int receive(struct link *link, const struct message *message)
{
	struct importer *importer = &link->importer;

	if (message->type == MESSAGE_WOKEN) {
		wake_waiter(&importer->lot, message);
		return 0;
	}
	if (message->type != MESSAGE_CLOSE && message->type != MESSAGE_CLOSE_AT)
		return EPROTO;
	link_close(link, wire_error(message->status) ?: EIDRM, &close_msg);
	importer->has_last_value = message->type == MESSAGE_CLOSE_AT;
	importer->last_value = message->value;
	if (importer->has_last_value)
		lot_unpark_met(&importer->lot, message->value, EVERY_TICKET);
	lot_fail(&importer->lot, 0, link->status);
	return 0;
}

/* Our updates can reach the counter before our earlier waits are queued at the exporter. */
static void observe(struct link *link, const struct operation *operation)
{
	struct lot *lot = &link->importer.lot;

	if (lot->count) {
		lot_unpark_met(lot, operation->previous, operation->ticket);
		lot_unpark_met(lot, operation_result(operation), operation->ticket);
	}
}

static bool tick(struct link *link)
{
	return link->importer.lot.count;
}

static void leave(struct link *link, int exit_status)
{
	link_close(link, ESHUTDOWN,
		   &(struct message){ .type = MESSAGE_CLOSE,
				      .status = wire_status(exit_status ? ECONNRESET : 0) });
}

static void end(struct link *link)
{
	lot_fail(&link->importer.lot, 0, link->status);
}

static const struct link_role importer_role = {
	.receive = receive,
	.observe = observe,
	.tick = tick,
	.exit = leave,
	.end = end,
	.failure_status = EOWNERDEAD,
};

static struct link *importer_create(void)
{
	struct link *link = link_create(&importer_role);

	if (link)
		TAILQ_INIT(&link->importer.lot.fifo);
	return link;
}

static inline struct link *lock_importer(rdma_sync_t handle)
{
	struct link *link = link_lock(handle);

	if (likely(!link || link->is_imported))
		return link;
	link_unlock(link);
	return NULL;
}

/* For a link that has ended: the error, if a posted add may not have arrived. */
static int lost_adds(const struct link *link)
{
	return queue_has_unconfirmed_adds(&link->queue) ? link->cause : 0;
}

int importer_destroy(rdma_sync_t handle)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	link->is_imported = false;
	link_close(link, EIDRM, &close_msg);
	lot_fail(&link->importer.lot, 0, EIDRM);
	link_drain(link);
	error = lost_adds(link);
	link_free(link);
	return error;
}

int importer_query(rdma_sync_t handle, struct rdma_sync_info *info)
{
	struct link *link = lock_importer(handle);

	if (!link)
		return EBADF;
	info->window_size = link->info.window_size;
	info->waiters = link->importer.lot.count;
	info->flags = RDMA_SYNC_INFO_REMOTE;
	if (link->importer.read_only)
		info->flags |= RDMA_SYNC_INFO_READ_ONLY;
	if (link->info.flags & EXPORT_ARMED)
		info->flags |= RDMA_SYNC_INFO_ARMED;
	link_unlock(link);
	return 0;
}

int importer_perform(rdma_sync_t handle, struct operation *operation)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	if (link->importer.read_only &&
	    (operation_updates(operation) || operation->kind == OP_WRITE))
		error = EACCES;
	else
		error = operation_check_bounds(operation, link->info.window_size);
	if (error) {
		link_unlock(link);
		return error;
	}
	operation->ticket = link->importer.lot.tickets;
	return queue_perform(link, operation);
}

int importer_post_add(rdma_sync_t handle, uint64_t amount)
{
	struct link *link = lock_importer(handle);
	int error;

	if (unlikely(!link))
		return EBADF;
	error = link->importer.read_only ? EACCES : queue_post_add(link, amount);
	link_unlock(link);
	return error;
}

/* An exporter may close the moment that our last add wakes it, and that is no failure. */
int importer_flush(rdma_sync_t handle)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	if (!link->status)
		return queue_perform(link, &(struct operation){ .kind = OP_FLUSH });
	link_drain(link);
	error = object_is(&link->object, handle) ? lost_adds(link) : EIDRM;
	link_unlock(link);
	return error;
}

int importer_join(struct waiter *waiter)
{
	struct link *link = lock_importer(waiter->event);
	struct importer *importer;
	int error = 0;

	if (!link)
		return EBADF;
	importer = &link->importer;
	if (!link->status) {
		lot_add(&importer->lot, waiter);
		waiter->unwatch = cancel_proxy;
		send_wait_message(waiter, MESSAGE_WAIT);
		service_expect_tick();
		queue_poll_and_arm(link);
	} else if (importer->has_last_value &&
		   condition_is_met(&waiter->condition, importer->last_value)) {
		waiter_finish(waiter, 0, importer->last_value);
	} else {
		error = link->status;
	}
	link_unlock(link);
	return error;
}

/* Works even if the link has been freed, since the lock belongs to the pool's slot. */
bool importer_leave(struct waiter *waiter)
{
	struct link *link = link_of(waiter);
	bool queued;

	lock_take(&link->lock);
	queued = waiter->queued;
	if (queued) {
		lot_remove(&link->importer.lot, waiter);
		queue_poll_and_arm(link);
	}
	link_unlock(link);
	return queued;
}

/* Unlocks the link, and frees it after an error. */
static int finish_import(struct link *link, int error, const struct rdma_sync_link_attr *attr,
			 rdma_sync_t *event)
{
	if (error) {
		link_end(link, error);
		link_free(link);
		return error;
	}
	link->importer.read_only =
		attr->flags & RDMA_SYNC_READ_ONLY || link->info.flags & EXPORT_READ_ONLY;
	link->is_imported = true;
	*event = link->event;
	link_unlock(link);
	return 0;
}

static int import_by_cm(const struct blob *blob, const char *name,
			const struct rdma_sync_link_attr *attr, uint64_t deadline,
			rdma_sync_t *event)
{
	struct link *link;
	int error = ENOMEM;

	lock_take(&service_lock);
	link = importer_create();
	if (link) {
		link->info.token = blob->token;
		link->importer.name = name;
		link->importer.device = attr->device;
		error = connection_start(link, &blob->listener);
	}
	lock_drop(&service_lock);
	if (!link)
		return error;
	while (!error && !link->open) {
		if (link->ended)
			error = link->status;
		else if (!waitq_wait(&link->waitq, &link->lock, deadline) && !link->open)
			error = ETIMEDOUT;
	}
	return finish_import(link, error, attr, event);
}

/* Nobody else has the handle yet, so the link is still there afterwards. */
static int perform(struct link *link, struct operation *operation)
{
	int error = queue_perform(link, operation);

	lock_take(&link->lock);
	return error;
}

/*
 * The handshake on a program's QP: RDMA READ the export_info, then send MESSAGE_HELLO. The
 * exporter need only have a receive posted, and need not be polling.
 */
static int send_hello(struct link *link, const struct blob *blob)
{
	struct {
		struct export_info info;
		uint64_t hello_sequence;
	} front;
	int error;

	static_assert(offsetof(struct mailbox, inbox[0].sequence) == sizeof(struct export_info),
		      "the first message follows the export_info");
	link->peer.mailbox = link->info.window = blob->mailbox;
	error = perform(link, &(struct operation){
				      .kind = OP_READ, .data = &front, .length = sizeof(front) });
	if (error)
		return error;
	wire_copy(&link->info, &front.info, sizeof(front.info));
	if (link->info.token != blob->token || link->info.status)
		return EKEYREVOKED;
	if (!link->info.from.mailbox.address)
		return EPROTO;
	if (front.hello_sequence)
		return EBUSY;
	link->peer = link->info.from;
	link->open = true;
	queue_message(link,
		      &(struct message){ .type = MESSAGE_HELLO, .from = link_local_addr(link) });
	return perform(link, &(struct operation){ .kind = OP_FLUSH });
}

static int import_on_qp(const struct blob *blob, const struct rdma_sync_link_attr *attr,
			rdma_sync_t *event)
{
	struct link *link;
	int error;

	lock_take(&service_lock);
	error = connection_start_service();
	lock_drop(&service_lock);
	if (error)
		return error;
	link = importer_create();
	if (!link)
		return ENOMEM;
	error = link_attach(link, attr, IBV_ACCESS_REMOTE_WRITE) ?: send_hello(link, blob);
	return finish_import(link, error, attr, event);
}

static int check_call(struct rdma_sync_link_attr *copy, const struct rdma_sync_link_attr *attr,
		      size_t attr_size, const rdma_sync_t *event)
{
	if (!event || link_attr_copy_in(copy, attr, attr_size))
		return EINVAL;
	/* The handler's thread may be the one that would connect. */
	return lock_holder.in_task ? EDEADLK : 0;
}

int rdma_sync_import(const void *blob, size_t blob_size, const struct rdma_sync_link_attr *attr,
		     size_t attr_size, rdma_sync_t *event)
{
	struct rdma_sync_link_attr copy;
	struct blob content;
	int error = blob ? check_call(&copy, attr, attr_size, event) : EINVAL;

	error = error ?: blob_decode(&content, blob, blob_size);
	if (error || content.on_qp != !!copy.qp)
		return api_result(error ?: EINVAL);
	if (content.on_qp)
		return api_result(import_on_qp(&content, &copy, event));
	error = import_by_cm(&content, "", &copy, monotonic_ns() + CONNECT_NS, event);
	return api_result(error == ENOENT ? EKEYREVOKED : error);
}

static bool is_temporary(int error)
{
	return error == ENOENT || error == ECONNREFUSED || error == EHOSTUNREACH ||
	       error == EOWNERDEAD;
}

static int keep_trying(const struct blob *blob, const char *name,
		       const struct rdma_sync_link_attr *attr, uint64_t deadline,
		       rdma_sync_t *event)
{
	_Atomic uint32_t never_woken = 0;

	for (uint64_t pause = FIRST_PAUSE_NS;; pause = min_u64(2 * pause, LONGEST_PAUSE_NS)) {
		int error = import_by_cm(blob, name, attr, deadline, event);

		if (!is_temporary(error))
			return error;
		futex_sleep(&never_woken, 0, min_u64(monotonic_ns() + pause, deadline));
		if (monotonic_ns() >= deadline)
			return ETIMEDOUT;
	}
}

int rdma_sync_lookup(const char *path, const struct rdma_sync_link_attr *attr, size_t attr_size,
		     int64_t timeout_ns, rdma_sync_t *event)
{
	uint64_t deadline = deadline_after(timeout_ns ?: (int64_t)CONNECT_NS);
	struct rdma_sync_link_attr copy;
	struct blob blob = {};
	const char *name = "";
	int error = check_call(&copy, attr, attr_size, event);

	error = error ?: copy.qp ? EINVAL : address_parse_path(&blob.listener, &name, path);
	if (error)
		return api_result(error);
	blob.token = wire_hash(name, strlen(name));
	return api_result(timeout_ns ? keep_trying(&blob, name, &copy, deadline, event) :
				       import_by_cm(&blob, name, &copy, deadline, event));
}
