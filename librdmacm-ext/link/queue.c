// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/link/queue.h"

#include <endian.h>
#include <stdlib.h>

#include "librdmacm-ext/service/buffer.h"
#include "librdmacm-ext/service/progress.h"

/* Within every device's largest message, and short enough for a drain to see progress. */
#define CHUNK_SIZE ((size_t)4 << 20)
#define BATCH 16 /* completions to a poll */
/* Far beyond a round trip, so that a wait with no time to spare still gets a true answer. */
#define POLL_TIMEOUT_NS (500 * NSEC_PER_MSEC)

/* An operation of the link's own, which is freed when it finishes. */
struct internal_op {
	struct operation operation;
	struct message message;
};

/* Set when a program's QP was too full to take a request, until the links on it are retried. */
static _Atomic bool attached_sq_was_full;

static void queue_poll(struct link *link);

static bool has_space(const struct send_queue *queue)
{
	return queue->posted - queue->completed < queue->depth;
}

static bool queue_is_busy(const struct send_queue *queue)
{
	return !STAILQ_EMPTY(&queue->backlog) || queue->awaited > queue->completed ||
	       queue->notify_due || queue->credits_due;
}

static bool is_blocked(const struct send_queue *queue)
{
	return queue->barrier || queue->unfenced_read > queue->completed;
}

/*
 * rxe carries out requests in order and an atomic only once, so all that can be overtaken is
 * a read that it repeats.
 */
static void do_without_fence(struct ibv_send_wr *wr)
{
	wr->send_flags &= ~IBV_SEND_FENCE;
	if (wr->opcode == IBV_WR_RDMA_READ)
		wr->send_flags |= IBV_SEND_SIGNALED;
}

/*
 * Signals the WR if an operation finishes with it, and every quarter of the queue to free entries.
 * On a program's QP every WR is signalled, or idle links could hold all the entries.
 */
static ALWAYS_INLINE int post(struct link *link, struct ibv_send_wr *wr,
			      struct operation *finishing)
{
	struct send_queue *queue = &link->queue;
	uint64_t number = queue->posted + 1;
	struct ibv_send_wr *bad_wr;
	int error;

	if (finishing || link->attached || number - queue->signalled > queue->depth / 4)
		wr->send_flags |= IBV_SEND_SIGNALED;
	if (unlikely(link->domain->fence_hangs))
		do_without_fence(wr);
	wr->wr_id = (uint64_t)RDMA_SYNC_WR_ID_PREFIX << WR_ID_PREFIX_SHIFT |
		    (uint64_t)(uint32_t)link->object.name << WR_ID_LINK_SHIFT | (uint16_t)number;
	error = ibv_post_send(link->qp, wr, &bad_wr);
	if (unlikely(error))
		return error;
	queue->posted = number;
	if (wr->opcode == IBV_WR_RDMA_READ && link->domain->fence_hangs)
		queue->unfenced_read = number;
	if (wr->send_flags & IBV_SEND_SIGNALED)
		queue->signalled = number;
	if (finishing) {
		queue->finishing[number % MAX_SEND_DEPTH] = finishing;
		queue->awaited = number;
	}
	return 0;
}

static struct ibv_sge in_mailbox(const struct link *link, const void *data, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)data, length, link->mr->lkey };
}

static struct ibv_sge next_result(const struct link *link)
{
	return in_mailbox(link, &link->mailbox->results[(link->queue.posted + 1) % MAX_SEND_DEPTH],
			  sizeof(uint64_t));
}

/* Only a fence keeps a request from overtaking an earlier read or atomic. */
static struct ibv_send_wr rdma_wr(enum ibv_wr_opcode opcode, struct ibv_sge *sge,
				  struct remote_addr remote, uint64_t offset)
{
	return (struct ibv_send_wr){ .opcode = opcode,
				     .send_flags = IBV_SEND_FENCE,
				     .sg_list = sge,
				     .num_sge = !!sge,
				     .wr.rdma = { remote.address + offset, remote.key } };
}

static ALWAYS_INLINE int post_atomic(struct link *link, enum ibv_wr_opcode opcode,
				     uint64_t compare_add, struct operation *operation)
{
	struct ibv_sge sge = next_result(link);
	struct ibv_send_wr wr;

	/* Clearing the whole request would take as long as the rest of a posted add. */
	wr.next = NULL;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.opcode = opcode;
	wr.send_flags = operation && operation->kind != OP_ADD ? IBV_SEND_FENCE : 0;
	wr.imm_data = 0;
	wr.wr.atomic.remote_addr = link->info.counter.address;
	wr.wr.atomic.rkey = link->info.counter.key;
	wr.wr.atomic.compare_add = compare_add;
	wr.wr.atomic.swap = operation ? operation->value : 0;
	return post(link, &wr, operation);
}

static ALWAYS_INLINE int post_add(struct link *link, uint64_t amount, struct operation *operation)
{
	int error = post_atomic(link, IBV_WR_ATOMIC_FETCH_AND_ADD, amount, operation);

	link->queue.notify_due |= !error && amount && !(link->info.flags & EXPORT_ARMED);
	return error;
}

static int post_immediate(struct link *link, enum immediate_type type, struct ibv_sge *sge,
			  size_t offset, struct operation *finishing)
{
	struct ibv_send_wr wr =
		rdma_wr(IBV_WR_RDMA_WRITE_WITH_IMM, sge, link->peer.mailbox, offset);

	wr.imm_data = htobe32(FIELD_PREP(IMMEDIATE_PREFIX, RDMA_SYNC_IMM_PREFIX) |
			      FIELD_PREP(IMMEDIATE_TYPE, type) |
			      FIELD_PREP(IMMEDIATE_LINK, link->peer.link));
	return post(link, &wr, finishing);
}

static int post_empty_write(struct link *link, struct operation *finishing)
{
	struct ibv_send_wr wr = rdma_wr(IBV_WR_RDMA_WRITE, NULL, link->peer.mailbox, 0);

	return post(link, &wr, finishing);
}

/*
 * Each step_ function posts an operation's next request. It returns 0 after the last one,
 * EINPROGRESS after another, EAGAIN if the operation must wait, or the device's error.
 */
static int step_get(struct link *link, struct operation *operation)
{
	struct ibv_sge sge = next_result(link);
	struct ibv_send_wr wr = rdma_wr(IBV_WR_RDMA_READ, &sge, link->info.counter, 0);

	/* A read-only key allows no atomics. */
	if (link->info.flags & EXPORT_READ_ONLY)
		return post(link, &wr, operation);
	return post_add(link, 0, operation);
}

static int step_add(struct link *link, struct operation *operation)
{
	return post_add(link, operation->value, operation);
}

/*
 * A compare-and-swap, retried until it matches. As a local updater does, it first reads the lot's
 * last ticket, which on a loopback link the caller has done.
 */
static int step_set(struct link *link, struct operation *operation)
{
	struct ibv_sge sge = in_mailbox(link, &link->mailbox->ticket, sizeof(uint64_t));
	struct ibv_send_wr wr = rdma_wr(IBV_WR_RDMA_READ, &sge, link->info.tickets, 0);
	int error;

	if (link->info.tickets.address && !operation->progress) {
		error = post(link, &wr, NULL);
		operation->progress = !error;
		return error ?: EINPROGRESS;
	}
	operation->previous = link->last_seen;
	error = post_atomic(link, IBV_WR_ATOMIC_CMP_AND_SWP, operation->previous, operation);
	if (!error)
		link->queue.barrier = operation;
	return error;
}

static int step_flush(struct link *link, struct operation *operation)
{
	int error = post_empty_write(link, operation);

	if (!error)
		link->queue.barrier = operation;
	return error;
}

static int stage(struct link *link, struct operation *operation, struct ibv_sge *sge)
{
	if (link->queue.staging_user && link->queue.staging_user != operation)
		return EAGAIN;
	link->queue.staging_user = operation;
	if (operation->kind == OP_WRITE)
		memcpy(link->mailbox->staging, operation->data, operation->length);
	*sge = in_mailbox(link, link->mailbox->staging, operation->length);
	return 0;
}

static int step_copy(struct link *link, struct operation *operation)
{
	size_t left = operation->length - operation->progress;
	struct ibv_sge sge = { (uintptr_t)operation->data + operation->progress,
			       min_u64(left, CHUNK_SIZE), operation->mr ? operation->mr->lkey : 0 };
	struct ibv_send_wr wr =
		rdma_wr(operation->kind == OP_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, &sge,
			link->info.window, operation->offset + operation->progress);
	bool is_last = left <= CHUNK_SIZE && !operation->value;
	int error;

	if (!left)
		return operation->value ? step_add(link, operation) :
					  post_empty_write(link, operation);
	if (left > CHUNK_SIZE)
		wr.send_flags |= IBV_SEND_SIGNALED;
	error = operation->mr ? 0 : stage(link, operation, &sge);
	error = error ?: post(link, &wr, is_last ? operation : NULL);
	if (error)
		return error;
	operation->progress += sge.length;
	return is_last ? 0 : EINPROGRESS;
}

static int step_message(struct link *link, struct operation *operation)
{
	struct message *message = &container_of(operation, struct internal_op, operation)->message;
	size_t slot = link->queue.messages % INBOX_SLOTS;
	struct ibv_sge sge = in_mailbox(link, &link->mailbox->outbox[slot], sizeof(*message));
	int error;

	if (link->queue.messages == link->queue.message_limit)
		return EAGAIN;
	message->sequence = link->queue.messages + 1;
	wire_copy(&link->mailbox->outbox[slot], message, sizeof(*message));
	error = post_immediate(link, IMMEDIATE_MESSAGE, &sge,
			       offsetof(struct mailbox, inbox) + slot * sizeof(*message),
			       operation->kind == OP_CLOSE ? operation : NULL);
	link->queue.messages += !error;
	return error;
}

static int (*const steps[])(struct link *link, struct operation *operation) = {
	[OP_GET] = step_get,	     [OP_ADD] = step_add,	[OP_SET] = step_set,
	[OP_WRITE] = step_copy,	     [OP_READ] = step_copy,	[OP_FLUSH] = step_flush,
	[OP_MESSAGE] = step_message, [OP_CLOSE] = step_message,
};

static void finish(struct link *link, struct operation *operation, int status)
{
	if (link->queue.staging_user == operation) {
		if (operation->kind == OP_READ && !status)
			memcpy(operation->data, link->mailbox->staging, operation->length);
		link->queue.staging_user = NULL;
	}

	if (operation->mr)
		buffer_put_mr(operation);
	operation->status = status;
	operation->done = true;
	if (operation->is_internal)
		free(container_of(operation, struct internal_op, operation));
	else if (operation->completion)
		defer_task(operation->completion);
	else if (link->waitq.first)
		waitq_wake(&link->waitq);
}

/* Notifications and credits bypass the backlog, which may be waiting for the peer to act on one. */
static int post_next(struct link *link)
{
	struct send_queue *queue = &link->queue;
	struct operation *operation = STAILQ_FIRST(&queue->backlog);
	int error;

	if (queue->notify_due) {
		error = post_immediate(link, IMMEDIATE_NOTIFY, NULL, 0, NULL);
		queue->notify_due = error;
		return error;
	}
	if (queue->credits_due) {
		error = post_immediate(link, IMMEDIATE_CREDIT, NULL, 0, NULL);
		queue->credits_due -= !error;
		return error;
	}
	if (!operation || is_blocked(queue))
		return EAGAIN;
	error = steps[operation->kind](link, operation);
	if (error)
		return error == EINPROGRESS ? 0 : error;
	STAILQ_REMOVE_HEAD(&queue->backlog, backlog);
	if (operation->kind == OP_MESSAGE)
		finish(link, operation, 0);
	return 0;
}

static int post_all(struct link *link)
{
	int error = 0;

	while (!error && has_space(&link->queue))
		error = post_next(link);
	return error;
}

static void queue_pump(struct link *link)
{
	int error = link->ended || !link->peer.mailbox.address ? 0 : post_all(link);

	/* Flag it, then retry: the completion that made space may have just been handled. */
	if (error == ENOMEM && link->attached) {
		attached_sq_was_full = true;
		error = post_all(link);
		if (error == ENOMEM)
			return;
	}
	if (error && error != EAGAIN)
		link_fail(link, link->role->failure_status);
}

static struct operation *create_internal_op(struct link *link, enum operation_kind kind,
					    const struct message *message)
{
	struct internal_op *internal = link->ended ? NULL : malloc(sizeof(*internal));

	if (!internal) {
		link->queue.out_of_memory = true;
		return NULL;
	}
	*internal = (struct internal_op){ { .kind = kind, .is_internal = true }, *message };
	return &internal->operation;
}

static void queue_internal_op(struct link *link, enum operation_kind kind,
			      const struct message *message)
{
	struct operation *operation = create_internal_op(link, kind, message);

	if (operation)
		STAILQ_INSERT_TAIL(&link->queue.backlog, operation, backlog);
}

void queue_message(struct link *link, const struct message *message)
{
	if (!link->status)
		queue_internal_op(link, OP_MESSAGE, message);
}

/* The peer may disconnect as soon as it reads the message, so earlier WRs are flushed first. */
void queue_close(struct link *link, const struct message *message)
{
	queue_internal_op(link, OP_FLUSH, message);
	queue_internal_op(link, OP_CLOSE, message);
}

void queue_probe(struct link *link)
{
	queue_poll(link);
	if (!link->ended && has_space(&link->queue))
		post_empty_write(link, NULL);
}

static uint64_t from_owner(const struct link *link, uint64_t word)
{
	return link->info.flags & EXPORT_BIG_ENDIAN ? be64toh(word) : le64toh(word);
}

/* Sends both values, which the exporter may never have seen, even ahead of a MESSAGE_CLOSE. */
static void report_set(struct link *link, const struct operation *set)
{
	const struct message message = {
		.type = MESSAGE_SET,
		.value = set->value,
		.set = { from_owner(link, link->mailbox->ticket), set->previous },
	};
	struct operation *operation = create_internal_op(link, OP_MESSAGE, &message);

	if (operation)
		STAILQ_INSERT_HEAD(&link->queue.backlog, operation, backlog);
}

static void succeed(struct link *link, struct operation *operation, uint64_t result)
{
	if (link->queue.barrier == operation)
		link->queue.barrier = NULL;
	if (operation->kind == OP_SET && result != operation->previous) {
		link->last_seen = result;
		operation->progress = 0;
		STAILQ_INSERT_HEAD(&link->queue.backlog, operation, backlog);
		return;
	}
	if (operation->kind == OP_GET || operation_updates(operation)) {
		operation->previous =
			link->info.flags & EXPORT_READ_ONLY ? from_owner(link, result) : result;
		link->last_seen = operation_result(operation);
		link->role->observe(link, operation);
	}
	if (operation->kind == OP_SET && link->info.tickets.address)
		report_set(link, operation);
	link->sent_close |= operation->kind == OP_CLOSE;
	finish(link, operation, 0);
}

static struct operation *take_finishing(struct send_queue *queue, uint64_t number)
{
	struct operation *operation = queue->finishing[number % MAX_SEND_DEPTH];

	queue->finishing[number % MAX_SEND_DEPTH] = NULL;
	return operation;
}

static void queue_complete(struct link *link, uint16_t sequence)
{
	struct send_queue *queue = &link->queue;
	uint64_t last = queue->completed + (uint16_t)(sequence - queue->completed);

	/* A program's threads may pass completions out of order. */
	if (last > queue->posted)
		return;
	while (queue->completed < min_u64(last, queue->awaited)) {
		struct operation *operation = take_finishing(queue, ++queue->completed);

		if (operation)
			succeed(link, operation,
				link->mailbox->results[queue->completed % MAX_SEND_DEPTH]);
	}
	queue->completed = last;
}

void queue_fail(struct link *link, int status)
{
	struct send_queue *queue = &link->queue;
	struct operation *operation;

	for (uint64_t number = queue->completed + 1; number <= queue->awaited; number++)
		if ((operation = take_finishing(queue, number)))
			finish(link, operation, status);
	while ((operation = STAILQ_FIRST(&queue->backlog))) {
		STAILQ_REMOVE_HEAD(&queue->backlog, backlog);
		finish(link, operation, status);
	}
}

static int submit(struct link *link, struct operation *operation)
{
	int error = link->status;

	if (!error && operation->is_poll && link->queue.abandoned_poll > link->queue.completed)
		return ETIMEDOUT;
	if (!error && operation->length && !buffer_get_mr(operation, link->domain->pd) &&
	    operation->length > STAGING_SIZE)
		error = buffer_reg_mr(operation, link->domain->pd);
	if (!error)
		STAILQ_INSERT_TAIL(&link->queue.backlog, operation, backlog);
	return error;
}

/* A posted WR cannot be recalled, so its completion is detached from the operation. */
static void abandon(struct link *link, struct operation *poll)
{
	struct send_queue *queue = &link->queue;
	bool is_posted = false;

	for (uint64_t number = queue->completed + 1; number <= queue->awaited; number++) {
		if (queue->finishing[number % MAX_SEND_DEPTH] == poll) {
			queue->finishing[number % MAX_SEND_DEPTH] = NULL;
			is_posted = true;
		}
	}
	if (!is_posted)
		STAILQ_REMOVE(&queue->backlog, poll, operation, backlog);
	queue->abandoned_poll = queue->signalled;
	poll->status = ETIMEDOUT;
	poll->done = true;
}

/* The link's slot cannot be reused until the operation is done. */
static void await(struct link *link, struct operation *operation)
{
	uint64_t spin_end = monotonic_ns() + SPIN_NS;
	uint64_t deadline = operation->is_poll ? spin_end + POLL_TIMEOUT_NS : NEVER;

	while (!operation->done) {
		if (link->attached || monotonic_ns() >= spin_end) {
			queue_poll_and_arm(link);
			if (!operation->done)
				progress_wait(link->event, &link->waitq, &link->lock, deadline);
			if (!operation->done && monotonic_ns() >= deadline)
				abandon(link, operation);
			continue;
		}
		link_unlock(link);
		cpu_relax();
		lock_take(&link->lock);
		if (!operation->done)
			queue_poll(link);
	}
}

int queue_perform(struct link *link, struct operation *operation)
{
	bool waits = !operation->completion;
	uint64_t handle = link->object.name;
	int error = submit(link, operation);

	if (!error) {
		queue_poll(link);
		if (waits && !operation->done)
			await(link, operation);
		if (object_is(&link->object, handle))
			queue_poll_and_arm(link);
		error = waits ? operation->status : EINPROGRESS;
	}
	link_unlock(link);
	return error;
}

int queue_post_add(struct link *link, uint64_t amount)
{
	struct send_queue *queue = &link->queue;

	if (unlikely(!has_space(queue)))
		queue_poll(link);
	if (unlikely(link->status))
		return link->status;
	if (unlikely(!has_space(queue) || !STAILQ_EMPTY(&queue->backlog) || is_blocked(queue) ||
		     post_add(link, amount, NULL)))
		return EAGAIN;
	queue->last_posted_add = queue->posted;
	if (queue->notify_due) {
		queue_pump(link);
		queue_poll_and_arm(link);
	}
	return 0;
}

static int error_of(const struct link *link, enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_REM_ACCESS_ERR:
		return EKEYREVOKED;
	case IBV_WC_LOC_PROT_ERR:
		return EFAULT;
	default:
		return link->role->failure_status;
	}
}

/*
 * On a program's QP neither mailbox may be freed while the peer could still write to it. A QP of
 * our own fails harmlessly, so only the importer's MESSAGE_CLOSE counts.
 */
static void check_end(struct link *link)
{
	bool has_closed = link->role->awaits_close ? link->got_close : link->sent_close;

	if (link->queue.out_of_memory)
		link_end(link, ENOMEM);
	else if (link->attached ? link->sent_close && link->got_close : has_closed)
		link_end(link, link->status);
}

/* Returns the error of the first request that failed, or 0. */
static int poll_sends(struct link *link)
{
	struct ibv_wc wcs[BATCH];
	int count;

	do {
		count = ibv_poll_cq(link->send_cq, BATCH, wcs);
		for (int i = 0; i < count; i++) {
			if (wcs[i].status)
				return error_of(link, wcs[i].status);
			queue_complete(link, wcs[i].wr_id);
		}
	} while (count == BATCH);
	return count < 0 ? EIO : 0;
}

void queue_poll_last(struct link *link)
{
	if (!link->queue.failed)
		poll_sends(link);
}

/* Handles send completions, and posts from the backlog. */
static void queue_poll(struct link *link)
{
	uint64_t posted, completed;
	int error;

	queue_pump(link);
	/* A device may complete a request as it is posted. */
	while (!link->ended && link->send_cq) {
		posted = link->queue.posted;
		completed = link->queue.completed;
		error = poll_sends(link);
		if (error) {
			link->queue.failed = true;
			link_fail(link, error);
		}
		if (link->queue.completed == completed || !queue_is_busy(&link->queue))
			break;
		queue_pump(link);
		if (link->queue.posted == posted)
			break;
	}
	check_end(link);
}

void queue_poll_and_arm(struct link *link)
{
	if (!link->ended && (queue_is_busy(&link->queue) || link->queue.out_of_memory))
		queue_poll(link);
	if (link->ended || !link->send_cq || link->queue.cq_is_armed ||
	    !queue_is_busy(&link->queue))
		return;
	link->queue.cq_is_armed = true;
	if (ibv_req_notify_cq(link->send_cq, 0))
		link_end(link, EIO);
	queue_poll(link);
}

static int take_message(struct link *link)
{
	struct message message;

	wire_copy(&message, &link->mailbox->inbox[link->received % INBOX_SLOTS], sizeof(message));
	/* On a program's QP, the immediate may have been for an earlier link in this slot. */
	if (message.sequence != link->received + 1)
		return link->attached ? 0 : EPROTO;
	if (++link->received % (INBOX_SLOTS / 2) == 0)
		link->queue.credits_due++;
	link->got_close |= message.type == MESSAGE_CLOSE || message.type == MESSAGE_CLOSE_AT;
	return link->role->receive(link, &message);
}

/* A notification only sets the flag: one read of the counter serves any number of them. */
static int take_immediate(struct link *link, const struct ibv_wc *wc, bool *notified)
{
	if (wc->status)
		return link->role->failure_status;
	if (wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM || !link->role->receive)
		return EPROTO;
	switch (FIELD_GET(IMMEDIATE_TYPE, be32toh(wc->imm_data))) {
	case IMMEDIATE_NOTIFY:
		*notified = link->role->notify;
		return 0;
	case IMMEDIATE_MESSAGE:
		return take_message(link);
	case IMMEDIATE_CREDIT:
		link->queue.message_limit += INBOX_SLOTS / 2;
		return 0;
	default:
		return EPROTO;
	}
}

int queue_post_receives(struct link *link, int count)
{
	struct ibv_recv_wr wrs[RECEIVE_DEPTH], *bad_wr;

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_recv_wr){ .next = i + 1 < count ? &wrs[i + 1] : NULL };
	return count ? ibv_post_recv(link->qp, wrs, &bad_wr) : 0;
}

/* The loop ends, since it posts no new receives. */
int queue_poll_receives(struct link *link)
{
	int count = BATCH, total = 0, error = 0;
	struct ibv_wc wcs[BATCH];
	bool notified = false;

	if (link->ended || !link->receive_cq)
		return 0;
	for (; count == BATCH && !error; total += count) {
		count = ibv_poll_cq(link->receive_cq, BATCH, wcs);
		error = count < 0 ? EIO : 0;
		for (int i = 0; i < count && !error; i++)
			error = take_immediate(link, &wcs[i], &notified);
	}
	if (error)
		link_end(link, error);
	else if (notified)
		link->role->notify(link);
	return total;
}

/* Some devices raise an event for entries that a CQ has when it is armed, and some do not. */
static void serve_receives(struct link *link)
{
	int used = queue_poll_receives(link);

	if (!link->ended && ibv_req_notify_cq(link->receive_cq, 0))
		link_end(link, EIO);
	used += queue_poll_receives(link);
	if (!link->ended && queue_post_receives(link, used))
		link_end(link, link->role->failure_status);
}

void queue_serve_cq(uint64_t handle, const struct ibv_cq *cq)
{
	struct link *link = link_lock(handle);

	if (!link)
		return;
	if (cq == link->send_cq)
		link->queue.cq_is_armed = false;
	else
		serve_receives(link);
	queue_poll_and_arm(link);
	check_end(link);
	link_unlock(link);
}

/* The link in that slot, if it uses the QP that the completion came from. */
static struct link *lock_attached(uint32_t index, const struct ibv_wc *wc)
{
	const struct object *slot = pool_slot(POOL_LINK, sizeof(struct link), index);
	struct link *link = slot ? link_lock(slot->handle) : NULL;

	if (!link || (link->attached && !link->ended && link->qp->qp_num == wc->qp_num))
		return link;
	link_unlock(link);
	return NULL;
}

static void handle_send(const struct ibv_wc *wc)
{
	uint32_t name = wc->wr_id >> WR_ID_LINK_SHIFT;
	struct link *link = lock_attached(handle_index(name), wc);

	if (!link)
		return;
	if (name == (uint32_t)link->object.name && wc->status)
		link_end(link, error_of(link, wc->status));
	else if (name == (uint32_t)link->object.name)
		queue_complete(link, wc->wr_id);
	queue_poll(link);
	link_unlock(link);
}

static void handle_immediate(const struct ibv_wc *wc)
{
	struct link *link = lock_attached(FIELD_GET(IMMEDIATE_LINK, be32toh(wc->imm_data)), wc);
	bool notified = false;
	int error;

	if (!link)
		return;
	error = take_immediate(link, wc, &notified);
	if (error)
		link_end(link, error);
	else if (notified)
		link->role->notify(link);
	queue_poll(link);
	link_unlock(link);
}

static void retry_attached(void)
{
	uint64_t handle = 0;

	for (struct link *link; (link = link_lock_next(&handle)); link_unlock(link))
		if (link->attached)
			queue_poll(link);
}

int rdma_sync_handle_wc(const struct ibv_wc *wc)
{
	bool is_send, is_immediate;

	if (!wc)
		return api_result(EINVAL);
	is_send = wc->wr_id >> WR_ID_PREFIX_SHIFT == RDMA_SYNC_WR_ID_PREFIX;
	is_immediate = !wc->status && wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
		       FIELD_GET(IMMEDIATE_PREFIX, be32toh(wc->imm_data)) == RDMA_SYNC_IMM_PREFIX;
	if (is_immediate)
		handle_immediate(wc);
	else if (is_send)
		handle_send(wc);
	if (attached_sq_was_full && atomic_exchange(&attached_sq_was_full, false))
		retry_attached();
	return is_send || is_immediate;
}
