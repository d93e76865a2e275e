// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Turns a blob or a name into an importer. */
#include "librdmacm-ext/import/importer.h"
#include "librdmacm-ext/link/connection.h"
#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/service.h"

#define CONNECT_NS (30 * NSEC_PER_SEC)
#define FIRST_PAUSE_NS NSEC_PER_MSEC
#define LONGEST_PAUSE_NS (100 * NSEC_PER_MSEC)

/* Unlocks the link, and frees it after an error. */
static int conclude(struct link *link, int error, const struct rdma_sync_link_attr *attr,
		    rdma_sync_t *event)
{
	if (error) {
		link_end(link, error);
		link_free(link);
		return error;
	}
	link->importer.read_only =
		attr->flags & RDMA_SYNC_READ_ONLY || link->grant.flags & GRANT_READ_ONLY;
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
		link->grant.token = blob->token;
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
		else if (!room_wait(&link->room, &link->lock, deadline) && !link->open)
			error = ETIMEDOUT;
	}
	return conclude(link, error, attr, event);
}

/* Nobody else has the handle yet, so the link is still there afterwards. */
static int perform(struct link *link, struct operation *operation)
{
	int error = queue_perform(link, operation);

	lock_take(&link->lock);
	return error;
}

/* It needs nothing of the owner but a receive, which need not have been passed to the library. */
static int greet(struct link *link, const struct blob *blob)
{
	struct {
		struct grant grant;
		uint64_t greeted;
	} front;
	int error;

	static_assert(offsetof(struct mailbox, inbox[0].sequence) == sizeof(struct grant),
		      "the first message follows the grant");
	link->peer.mailbox = link->grant.window = blob->mailbox;
	error = perform(link, &(struct operation){
				      .kind = OP_READ, .data = &front, .length = sizeof(front) });
	if (error)
		return error;
	wire_copy(&link->grant, &front.grant, sizeof(front.grant));
	if (link->grant.token != blob->token || link->grant.status)
		return EKEYREVOKED;
	if (!link->grant.from.mailbox.address)
		return EPROTO;
	if (front.greeted)
		return EBUSY;
	link->peer = link->grant.from;
	link->open = true;
	queue_message(link, &(struct message){ .type = MESSAGE_HELLO,
					       .from = link_return_address(link) });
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
	error = link_attach(link, attr, IBV_ACCESS_REMOTE_WRITE) ?: greet(link, blob);
	return conclude(link, error, attr, event);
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

static bool may_pass(int error)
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

		if (!may_pass(error))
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
