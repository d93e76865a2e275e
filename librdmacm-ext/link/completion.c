// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/link/completion.h"

#include <endian.h>

#include "librdmacm-ext/link/queue.h"

#define BATCH 16

static int error_of(const struct link *link, enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_REM_ACCESS_ERR:
		return EKEYREVOKED;
	case IBV_WC_LOC_PROT_ERR:
		return EFAULT;
	default:
		return link->role->loss;
	}
}

/*
 * On a program's QP neither mailbox may go while the peer could still write to it. A QP of
 * our own fails harmlessly, so only the importer's farewell counts.
 */
static void check_end(struct link *link)
{
	bool has_closed = link->role->awaits_farewell ? link->got_close : link->sent_close;

	if (link->queue.starved)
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

void completions_salvage(struct link *link)
{
	if (!link->queue.failed)
		poll_sends(link);
}

void link_poll(struct link *link)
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
			link_lose(link, error);
		}
		if (link->queue.completed == completed || !queue_is_busy(&link->queue))
			break;
		queue_pump(link);
		if (link->queue.posted == posted)
			break;
	}
	check_end(link);
}

void link_attend(struct link *link)
{
	if (!link->ended && (queue_is_busy(&link->queue) || link->queue.starved))
		link_poll(link);
	if (link->ended || !link->send_cq || link->queue.cq_is_armed ||
	    !queue_is_busy(&link->queue))
		return;
	link->queue.cq_is_armed = true;
	if (ibv_req_notify_cq(link->send_cq, 0))
		link_end(link, EIO);
	link_poll(link);
}

static int take_message(struct link *link)
{
	struct message message;

	wire_copy(&message, &link->mailbox->inbox[link->received % INBOX_SLOTS], sizeof(message));
	/* On a shared QP, the signal may have been for a link that had this one's number before. */
	if (message.sequence != link->received + 1)
		return link->attached ? 0 : EPROTO;
	if (++link->received % (INBOX_SLOTS / 2) == 0)
		link->queue.owed_credits++;
	link->got_close |= message.type == MESSAGE_CLOSE || message.type == MESSAGE_CLOSE_AT;
	return link->role->receive(link, &message);
}

/* Notices are only noted: one look at the counter serves any number. */
static int take_signal(struct link *link, const struct ibv_wc *wc, bool *noticed)
{
	if (wc->status)
		return link->role->loss;
	if (wc->opcode != IBV_WC_RECV_RDMA_WITH_IMM || !link->role->receive)
		return EPROTO;
	switch (FIELD_GET(IMMEDIATE_SIGNAL, be32toh(wc->imm_data))) {
	case SIGNAL_NOTICE:
		*noticed = link->role->notice;
		return 0;
	case SIGNAL_MESSAGE:
		return take_message(link);
	case SIGNAL_CREDIT:
		link->queue.message_limit += INBOX_SLOTS / 2;
		return 0;
	default:
		return EPROTO;
	}
}

int completions_post_receives(struct link *link, int count)
{
	struct ibv_recv_wr wrs[RECEIVE_DEPTH], *bad_wr;

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_recv_wr){ .next = i + 1 < count ? &wrs[i + 1] : NULL };
	return count ? ibv_post_recv(link->qp, wrs, &bad_wr) : 0;
}

/* Returns how many receives it used. It cannot go on for ever, since it posts none. */
static int poll_receives(struct link *link)
{
	int count = BATCH, total = 0, error = 0;
	struct ibv_wc wcs[BATCH];
	bool noticed = false;

	if (link->ended || !link->receive_cq)
		return 0;
	for (; count == BATCH && !error; total += count) {
		count = ibv_poll_cq(link->receive_cq, BATCH, wcs);
		error = count < 0 ? EIO : 0;
		for (int i = 0; i < count && !error; i++)
			error = take_signal(link, &wcs[i], &noticed);
	}
	if (error)
		link_end(link, error);
	else if (noticed)
		link->role->notice(link);
	return total;
}

void completions_receive(struct link *link)
{
	poll_receives(link);
}

/* Some devices raise an event for entries that a CQ has when it is armed, and some do not. */
static void serve_receives(struct link *link)
{
	int used = poll_receives(link);

	if (!link->ended && ibv_req_notify_cq(link->receive_cq, 0))
		link_end(link, EIO);
	used += poll_receives(link);
	if (!link->ended && completions_post_receives(link, used))
		link_end(link, link->role->loss);
}

void link_serve(uint64_t handle, const struct ibv_cq *cq)
{
	struct link *link = link_lock(handle);

	if (!link)
		return;
	if (cq == link->send_cq)
		link->queue.cq_is_armed = false;
	else
		serve_receives(link);
	link_attend(link);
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
	link_poll(link);
	link_unlock(link);
}

static void handle_signal(const struct ibv_wc *wc)
{
	struct link *link = lock_attached(FIELD_GET(IMMEDIATE_LINK, be32toh(wc->imm_data)), wc);
	bool noticed = false;
	int error;

	if (!link)
		return;
	error = take_signal(link, wc, &noticed);
	if (error)
		link_end(link, error);
	else if (noticed)
		link->role->notice(link);
	link_poll(link);
	link_unlock(link);
}

static void retry_refused(void)
{
	uint64_t handle = 0;

	while ((handle = pool_next(POOL_LINK, handle))) {
		struct link *link = link_lock(handle);

		if (!link)
			continue;
		if (link->attached)
			link_poll(link);
		link_unlock(link);
	}
}

int rdma_sync_handle_wc(const struct ibv_wc *wc)
{
	bool is_send, is_signal;

	if (!wc)
		return api_result(EINVAL);
	is_send = wc->wr_id >> WR_ID_PREFIX_SHIFT == RDMA_SYNC_WR_ID_PREFIX;
	is_signal = !wc->status && wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
		    FIELD_GET(IMMEDIATE_PREFIX, be32toh(wc->imm_data)) == RDMA_SYNC_IMM_PREFIX;
	if (is_signal)
		handle_signal(wc);
	else if (is_send)
		handle_send(wc);
	if (queues_were_refused())
		retry_refused();
	return is_send || is_signal;
}
