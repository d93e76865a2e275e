// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A link's resources, and how it closes. */
#include "librdmacm-ext/link/link.h"

#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/progress.h"
#include "librdmacm-ext/service/service.h"

#define ATTACHED_SEND_DEPTH 16

struct link *link_create(const struct link_role *role)
{
	struct link *link = pool_allocate(POOL_LINK, sizeof(*link));
	size_t kept = offsetof(struct link, role);

	if (!link)
		return NULL;
	lock_take(&link->lock);
	memset((char *)link + kept, 0, sizeof(*link) - kept);
	link->role = role;
	link->queue.message_limit = INBOX_SLOTS;
	STAILQ_INIT(&link->queue.backlog);
	link->event = object_publish(&link->object);
	return link;
}

struct link *link_lock_next(uint64_t *handle)
{
	struct link *link = NULL;

	while (!link && (*handle = pool_next(POOL_LINK, *handle)))
		link = link_lock(*handle);
	return link;
}

static int create_mailbox(struct link *link)
{
	void *memory = mmap(NULL, sizeof(struct mailbox), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int error;

	if (memory == MAP_FAILED)
		return errno;
	link->mr = ibv_reg_mr(link->domain->pd, memory, sizeof(struct mailbox),
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				      IBV_ACCESS_REMOTE_READ);
	if (!link->mr) {
		error = errno;
		munmap(memory, sizeof(struct mailbox));
		return error;
	}
	link->mailbox = memory;
	return 0;
}

void mailbox_destroy(struct ibv_mr *mr)
{
	void *memory = mr->addr;

	if (!ibv_dereg_mr(mr))
		munmap(memory, sizeof(struct mailbox));
}

struct link_addr link_local_addr(const struct link *link)
{
	return (struct link_addr){ { (uintptr_t)link->mailbox, link->mr->rkey },
				   handle_index(link->object.name) };
}

int link_create_qp(struct link *link, struct ibv_context *context, struct ibv_pd *pd)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC,
					 .cap = { .max_send_wr = MAX_SEND_DEPTH,
						  .max_recv_wr = RECEIVE_DEPTH,
						  .max_send_sge = 1,
						  .max_recv_sge = 1 } };
	int error = domain_get(context, pd, &link->domain) ?: create_mailbox(link);

	if (error)
		return error;
	link->queue.depth = MAX_SEND_DEPTH;
	init.send_cq = link->send_cq =
		domain_create_cq(link->domain, MAX_SEND_DEPTH, &link->object, queue_serve_cq);
	if (!link->send_cq)
		return errno;
	init.recv_cq = link->receive_cq =
		domain_create_cq(link->domain, RECEIVE_DEPTH, &link->object, queue_serve_cq);
	if (!link->receive_cq)
		return errno;
	link->qp = ibv_create_qp(link->domain->pd, &init);
	return link->qp ? ibv_req_notify_cq(link->receive_cq, 0) : errno;
}

int link_attach(struct link *link, const struct rdma_sync_link_attr *attr, unsigned int access)
{
	struct ibv_qp *qp = attr->qp;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr state;
	int error = device_check(qp->context, attr->device) ?:
							      ibv_query_qp(qp, &state,
									   IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_CAP, &init);

	if (error)
		return error;
	if (qp->qp_type != IBV_QPT_RC || !init.cap.max_send_wr || !init.cap.max_send_sge ||
	    attr->send_depth > init.cap.max_send_wr)
		return EINVAL;
	if (state.qp_state != IBV_QPS_RTS)
		return ENOTCONN;
	if (access & ~state.qp_access_flags)
		return EACCES;
	link->attached = true;
	link->qp = qp;
	link->queue.depth = attr->send_depth ? min_u64(attr->send_depth, MAX_SEND_DEPTH) :
					       min_u64(init.cap.max_send_wr, ATTACHED_SEND_DEPTH);
	error = domain_get(qp->context, qp->pd, &link->domain) ?: create_mailbox(link);
	if (error || !attr->progress)
		return error;
	link->hook = progress_add(link->event, attr);
	return link->hook ? 0 : ENOMEM;
}

void link_close(struct link *link, int status, const struct message *close_msg)
{
	if (link->status)
		return;
	link->status = status;
	queue_close(link, close_msg);
}

void link_drain(struct link *link)
{
	uint64_t handle = link->object.handle, completed = link->queue.completed;

	link->deadline = link->deadline ?: monotonic_ns() + DRAIN_NS;
	queue_poll_and_arm(link);
	while (object_is(&link->object, handle) && !link->ended) {
		if (link->queue.completed != completed) {
			completed = link->queue.completed;
			link->deadline = monotonic_ns() + DRAIN_NS;
		}
		if (monotonic_ns() >= link->deadline)
			link_end(link, ETIMEDOUT);
		else
			progress_wait(link->event, &link->waitq, &link->lock, link->deadline);
	}
}

/* Once the QP is gone, the device no longer touches the data of the operations that we fail. */
static void disconnect(struct link *link)
{
	if (link->qp && !link->attached) {
		queue_poll_last(link);
		link->stuck = ibv_destroy_qp(link->qp);
	}
	link->qp = NULL;
	if (link->id) {
		rdma_disconnect(link->id);
		rdma_destroy_id(link->id);
		link->id = NULL;
	}
}

/* Frees all that it can now: an importer may keep a dead link for as long as it likes. */
static void release(struct link *link)
{
	if (link->hook)
		progress_remove(link->hook);
	if (link->send_cq)
		domain_destroy_cq(link->domain, link->send_cq);
	if (link->receive_cq)
		domain_destroy_cq(link->domain, link->receive_cq);
	if (link->mr)
		mailbox_destroy(link->mr);
	if (link->domain && !link->stuck)
		domain_put(link->domain);
}

void link_end(struct link *link, int status)
{
	if (link->ended)
		return;
	link->ended = true;
	link->status = link->status ?: status;
	link->cause = link->got_close ? link->status : status;
	disconnect(link);
	queue_fail(link, link->cause);
	if (link->role->end)
		link->role->end(link);
	release(link);
	waitq_wake(&link->waitq);
}

void link_fail(struct link *link, int status)
{
	queue_poll_receives(link);
	link_end(link, status);
}

void link_free(struct link *link)
{
	object_retire(&link->object, link->object.name);
	link_unlock(link);
	pool_free(&link->object);
}

/* A dead host is found only when a request times out, so idle links post one. */
void links_tick(void)
{
	uint64_t handle = 0;

	for (struct link *link; (link = link_lock_next(&handle)); link_unlock(link)) {
		if (link->open && !link->status && link->role->tick && link->role->tick(link)) {
			service_expect_tick();
			queue_probe(link);
		}
	}
}

/* A program's own QP may be gone by now. */
static bool closes_at_exit(const struct link *link)
{
	return link->open && !link->attached && link->role->exit;
}

void links_close_all(int exit_status)
{
	uint64_t handle = 0;

	for (struct link *link; (link = link_lock_next(&handle)); link_unlock(link)) {
		if (!closes_at_exit(link))
			continue;
		link->deadline = monotonic_ns() + DRAIN_NS;
		link->role->exit(link, exit_status);
		queue_poll_and_arm(link);
	}
	for (struct link *link; (link = link_lock_next(&handle)); link_unlock(link))
		if (closes_at_exit(link) && link->status)
			link_drain(link);
}
