// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/forward.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "softhca/base/hooks.h"
#include "softhca/base/sparse.h"
#include "softhca/fabric/arena.h"
#include "softhca/fabric/message.h"
#include "softhca/memory/guarded.h"

#define ALL_SLOTS (BIT(BOUNCE_SLOTS) - 1)
/* A peer that is lost keeps its area until its QPs let go. */
#define BOUNCE_AREAS (2 * FABRIC_MEMBERS)

static struct {
	int fd;
	uint32_t areas;
	atomic_bool is_taken[BOUNCE_AREAS];
} bounce_file = { .fd = -1 };

static enum resp_status enqueue(struct peer *peer, struct waiter *waiter)
{
	if (!waiter->queued)
		TAILQ_INSERT_TAIL(&peer->queue, waiter, link);
	waiter->queued = true;
	return RESP_QUEUED;
}

static void dequeue(struct peer *peer, struct waiter *waiter)
{
	if (waiter->queued)
		TAILQ_REMOVE(&peer->queue, waiter, link);
	waiter->queued = false;
}

static char *slot_data(const struct peer *peer, uint32_t slot)
{
	return peer->bounce + (size_t)slot * BOUNCE_SLOT_SIZE;
}

/* It is made at once, as the program may later limit the size of files. */
int forward_open(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_FSIZE, &limit);
	bounce_file.areas = min_u64(limit.rlim_cur / BOUNCE_SIZE, BOUNCE_AREAS);
	bounce_file.fd = sparse_file_create("arbel-bounce", bounce_file.areas * BOUNCE_SIZE);
	return bounce_file.fd < 0 ? errno : 0;
}

void forward_close(void)
{
	if (bounce_file.fd >= 0)
		close(bounce_file.fd);
	bounce_file.fd = -1;
}

static void make_bounce(struct peer *peer)
{
	for (uint32_t area = 0; area < bounce_file.areas; area++) {
		if (atomic_exchange(&bounce_file.is_taken[area], true))
			continue;
		peer->bounce = sparse_map(bounce_file.fd, area * BOUNCE_SIZE, BOUNCE_SIZE);
		peer->bounce_area = area;
		bounce_file.is_taken[area] = peer->bounce;
		return;
	}
}

void forward_drop_bounce(struct peer *peer)
{
	if (!peer->bounce)
		return;
	munmap(peer->bounce, BOUNCE_SIZE);
	peer->bounce = NULL;
	/* A forked child has closed the file by now, and leaves its parent's bytes alone. */
	sparse_file_punch(bounce_file.fd, peer->bounce_area * BOUNCE_SIZE, BOUNCE_SIZE);
	bounce_file.is_taken[peer->bounce_area] = false;
}

static enum resp_status send_fragment(struct peer *peer, struct waiter *waiter,
				      const struct request *request, const void *data)
{
	uint32_t slot = __builtin_ctz(~peer->busy_slots);
	struct message message = { .type = MESSAGE_REQUEST, .index = slot, .request = *request };
	bool is_first = !peer->bounce, sent = false, copied = true;

	if (is_first)
		make_bounce(peer);
	message.area = peer->bounce_area;
	message.request.guarded = false;
	if (peer->bounce) {
		if (operation_of(request->opcode)->flags & OP_OUTBOUND && request->span)
			copied = copy_for(request, slot_data(peer, slot), data);
		sent = copied && !message_send(peer->fd, &message, sizeof(message), &bounce_file.fd,
					       is_first);
	}
	if (is_first && !sent)
		forward_drop_bounce(peer);
	if (!sent)
		return copied ? RESP_BUSY : RESP_LOCAL_FAULT;
	dequeue(peer, waiter);
	peer->busy_slots |= BIT(slot);
	peer->slot_waiters[slot] = waiter;
	return RESP_LATER;
}

enum resp_status forward_fragment(struct peer *peer, struct waiter *waiter,
				  const struct request *request, const void *data)
{
	enum resp_status answer;

	pthread_mutex_lock(&peer->mutex);
	if (!peer_is_ready(peer))
		answer = RESP_SILENCE;
	else if (peer->busy_slots == ALL_SLOTS)
		answer = enqueue(peer, waiter);
	else
		answer = send_fragment(peer, waiter, request, data);
	pthread_mutex_unlock(&peer->mutex);
	return answer;
}

enum resp_status forward_await_peer(struct peer *peer, struct waiter *waiter)
{
	enum resp_status answer = RESP_BUSY;

	pthread_mutex_lock(&peer->mutex);
	if (atomic_load(&peer->state) == PEER_CONNECTING)
		answer = enqueue(peer, waiter);
	pthread_mutex_unlock(&peer->mutex);
	return answer;
}

void forward_cancel(struct peer *peer, struct waiter *waiter)
{
	pthread_mutex_lock(&peer->mutex);
	dequeue(peer, waiter);
	/* The slot stays busy, since the peer may yet write to it. */
	for (uint32_t slot = 0; slot < BOUNCE_SLOTS; slot++)
		if (peer->slot_waiters[slot] == waiter)
			peer->slot_waiters[slot] = NULL;
	pthread_mutex_unlock(&peer->mutex);
}

void forward_resume_queue(struct peer *peer)
{
	for (;;) {
		struct waiter *waiter;

		pthread_mutex_lock(&peer->mutex);
		waiter = peer->busy_slots == ALL_SLOTS ? NULL : TAILQ_FIRST(&peer->queue);
		if (waiter)
			dequeue(peer, waiter);
		pthread_mutex_unlock(&peer->mutex);
		if (!waiter)
			return;
		waiter->resume(waiter, NULL);
	}
}

static void finish_slot(struct peer *peer, uint32_t slot, enum resp_status answer)
{
	struct waiter *waiter;

	pthread_mutex_lock(&peer->mutex);
	waiter = peer->slot_waiters[slot];
	peer->slot_waiters[slot] = NULL;
	pthread_mutex_unlock(&peer->mutex);
	if (waiter)
		waiter->resume(waiter, &(struct reply){ answer, slot_data(peer, slot) });
	pthread_mutex_lock(&peer->mutex);
	peer->busy_slots &= ~BIT(slot);
	pthread_mutex_unlock(&peer->mutex);
}

void forward_answered(struct peer *peer, uint32_t slot, enum resp_status answer)
{
	device_handlers.activity();
	finish_slot(peer, slot % BOUNCE_SLOTS, answer);
	forward_resume_queue(peer);
}

void forward_fail_all(struct peer *peer)
{
	for (uint32_t slot = 0; slot < BOUNCE_SLOTS; slot++)
		finish_slot(peer, slot, RESP_SILENCE);
	forward_resume_queue(peer);
}
