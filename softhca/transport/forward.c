// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/forward.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/hooks.h"
#include "softhca/base/timer.h"
#include "softhca/fabric/arena.h"
#include "softhca/fabric/message.h"
#include "softhca/memory/guarded.h"
#include "softhca/memory/ring-copy.h"
#include "softhca/transport/busy-poll.h"
#include "softhca/transport/responder.h"
#include "softhca/transport/ring-map.h"

/* A peer that is lost keeps its area until its QPs let go, and until it is dead. */
#define AREAS (2 * FABRIC_MEMBERS)

/* A watcher that has taken nothing for this long has stopped watching. */
#define WATCHER_TIMEOUT (30 * NSEC_PER_USEC)
/*
 * While fragments are in flight the agent reviews the ring. Messages wake an end that nobody
 * watches, but a watcher may stop unannounced. Our own polls would notice that of the owner's.
 */
#define UNWATCHED_REVIEW_INTERVAL (10 * NSEC_PER_MSEC)
#define POLLED_REVIEW_INTERVAL NSEC_PER_MSEC
#define UNPOLLED_REVIEW_INTERVAL (200 * NSEC_PER_USEC)
/* The gap between invitations grows, up to this, while they come to nothing. */
#define LAST_INVITATION 65536
#define INVITATION_PAYOFF 64 /* fragments */
#define ANSWERS_PER_POLL 128
#define BYTES_PER_POLL RING_MAX_SPAN
#define PREFETCH_DISTANCE 4
#define LEAST_STREAM 8 /* fragments in flight */

struct forwarder {
	/* Under the peer's ring lock. */
	uint32_t head; /* the next slot to fill */
	uint32_t head_at_begin;
	uint32_t data_head;
	bool is_reviewed;
	bool review_is_soon; /* a hint, for the agent and polls too */
	uint32_t area;
	struct copy_timing timing;
	uint32_t invitation_gap, head_at_invitation;

	/* Under the device lock. */
	uint32_t tail; /* the oldest slot whose answer has not been taken */
	struct ring_end end;
	struct peer *peer;
	uint64_t vain_since; /* when a poll first found the oldest fragment unanswered; or 0 */
	bool must_lend;
	struct timer review;
	uint32_t reviewed_head, reviewed_tail, reviewed_polls;
	uint64_t stall; /* in reviews, so that time which we spend stopped does not count */

	struct forwarded sent[RING_SLOTS];
};

static struct {
	int fd;
	uint32_t areas;
	atomic_bool is_taken[AREAS];
	uint32_t last_owner[AREAS];
} file = { .fd = -1 };

static void enqueue(struct peer *peer, struct waiter *waiter)
{
	if (!waiter->queued_on)
		TAILQ_INSERT_TAIL(&peer->queue, waiter, link);
	waiter->queued_on = peer;
}

static void dequeue(struct peer *peer, struct waiter *waiter)
{
	if (waiter->queued_on)
		TAILQ_REMOVE(&peer->queue, waiter, link);
	waiter->queued_on = NULL;
}

static struct waiter *first_queued(struct peer *peer)
{
	struct waiter *waiter;

	/* Read without the lock. A waiter that we miss is resumed by the next answer or review. */
	if (likely(!load_relaxed(&TAILQ_FIRST(&peer->queue))))
		return NULL;
	biased_lock_visit(&peer->ring_lock);
	waiter = TAILQ_FIRST(&peer->queue);
	if (waiter)
		dequeue(peer, waiter);
	peer->resumed = waiter;
	biased_unlock(&peer->ring_lock);
	return waiter;
}

static uint32_t data_in_use(const struct forwarder *forwarder, uint32_t tail, uint32_t data_head)
{
	return data_head - forwarder->sent[tail % RING_SLOTS].data_position;
}

/* Enough to be worth a waiter's turn. The heads are read without their lock, as hints. */
static bool has_room(const struct forwarder *forwarder)
{
	uint32_t tail = forwarder ? forwarder->tail : 0;

	return !forwarder || load_acquire(&forwarder->head) == tail ||
	       (load_relaxed(&forwarder->head) - tail <= RING_SLOTS - ANSWERS_PER_POLL &&
		data_in_use(forwarder, tail, load_relaxed(&forwarder->data_head)) <=
			RING_DATA_SIZE - 2 * RING_MAX_SPAN);
}

static void resume_queue(struct peer *peer, bool regardless)
{
	struct waiter *waiter;

	while ((regardless || has_room(peer->forwarder)) && (waiter = first_queued(peer))) {
		waiter->resume(waiter, NULL);
		store_relaxed(&peer->resumed, NULL);
		if (load_relaxed(&waiter->queued_on) == peer)
			break;
	}
}

void forward_resume_queue(struct peer *peer)
{
	resume_queue(peer, false);
}

/* Returns how many the waiter has taken. */
static unsigned int deliver(struct forwarder *forwarder, enum resp_status status,
			    unsigned int count)
{
	const struct forwarded *sent = &forwarder->sent[forwarder->tail % RING_SLOTS];
	struct waiter *waiter = load_relaxed(&sent->waiter);

	if (waiter)
		count = waiter->resume(waiter, &(struct reply){ status, sent, count });
	/* Pairs with the acquire in forward_reserve(). */
	store_release(&forwarder->tail, forwarder->tail + count);
	return count;
}

/* With RING_STAMP if it has not been answered. */
static uint8_t answer_at(const struct request_ring *ring, uint32_t index)
{
	/* Pairs with the release in the ring server's answer(). */
	return atomic_load_explicit(&ring->answers[index % RING_SLOTS], memory_order_acquire) ^
	       ring_stamp(index);
}

/* Delivers the oldest answer, and those like it that follow for the same waiter. */
static unsigned int take_run(struct forwarder *forwarder, uint32_t most, uint32_t *bytes)
{
	const struct request_ring *ring = forwarder->peer->ring;
	uint32_t first = forwarder->tail, count = 1;
	const struct forwarded *sent = &forwarder->sent[first % RING_SLOTS];
	const struct waiter *waiter = load_relaxed(&sent->waiter);
	uint8_t status = answer_at(ring, first);

	if (status & RING_STAMP)
		return 0;
	most = min_u64(most, RING_SLOTS - first % RING_SLOTS);
	for (*bytes += sent->span;
	     count < most && *bytes < BYTES_PER_POLL && answer_at(ring, first + count) == status &&
	     load_relaxed(&sent[count].waiter) == waiter;
	     count++)
		*bytes += sent[count].span;
	if (unlikely(status > RESP_WITHDRAWN) && (status < RESP_RNR || status >= RESP_LANDED))
		status = RESP_SILENCE;
	return deliver(forwarder, status, count);
}

static unsigned int take_answers(struct forwarder *forwarder)
{
	/* Pairs with the release in forward_commit(). */
	uint32_t most = min_u64(load_acquire(&forwarder->head) - forwarder->tail, ANSWERS_PER_POLL);
	uint32_t total = 0, bytes = 0;

	for (uint32_t count = 1; count && total < most && bytes < BYTES_PER_POLL; total += count)
		count = take_run(forwarder, most - total, &bytes);
	if (total)
		resume_queue(forwarder->peer, false);
	return total;
}

static bool send_ring_file(const struct peer *peer, uint32_t area)
{
	const struct message message = { .type = MESSAGE_RING, .index = area };

	return !message_send(peer->fd, &message, sizeof(message), &file.fd, 1);
}

static void wake_owner(struct peer *peer)
{
	struct forwarder *forwarder = peer->forwarder;

	if (likely(!load_relaxed(&forwarder->must_lend)))
		peer_notify(peer, MESSAGE_RING, 0, 0);
	else if (message_has_room(peer->fd) && send_ring_file(peer, forwarder->area))
		store_relaxed(&forwarder->must_lend, false);
}

/* Takes back every fragment, unless the owner is in the middle of some. */
static void withdraw(struct forwarder *forwarder)
{
	struct request_ring *ring = forwarder->peer->ring;
	uint32_t head = load_acquire(&forwarder->head), index = forwarder->tail;

	if (!atomic_compare_exchange_strong(&ring->claimed, &index, head))
		return;
	for (; index != head; index++)
		atomic_store(&ring->answers[index % RING_SLOTS],
			     RESP_WITHDRAWN | ring_stamp(index));
	while (forwarder->tail != head && take_answers(forwarder))
		;
}

/* Until the owner says otherwise, requests go by the kernel if they can. */
static COLD void give_up_on_watcher(struct forwarder *forwarder)
{
	struct peer *peer = forwarder->peer;

	atomic_store(&peer->ring->slot_watcher, WATCHER_WOKEN);
	wake_owner(peer);
	if (peer->way == MEMORY_AUTO && !peer->kernel_refuses)
		withdraw(forwarder);
}

static uint64_t review_interval(const struct forwarder *forwarder)
{
	const struct request_ring *ring = forwarder->peer->ring;
	uint64_t interval = UNWATCHED_REVIEW_INTERVAL;

	if (ring->answer_watcher == WATCHER_POLL || ring->slot_watcher == WATCHER_AGENT)
		interval = POLLED_REVIEW_INTERVAL;
	else if (ring->slot_watcher == WATCHER_POLL)
		interval = UNPOLLED_REVIEW_INTERVAL;
	return min_u64(max_u64(load_relaxed(&forwarder->stall), interval), FORWARD_STALL);
}

/* Brings the next review forward, if it is due later. */
static void schedule_review(struct forwarder *forwarder)
{
	const struct request_ring *ring = forwarder->peer->ring;

	store_relaxed(&forwarder->review_is_soon, ring_is_watched(&ring->slot_watcher) ||
							  ring_is_watched(&ring->answer_watcher));
	/* Polls look at the ring only once the agent has listed it. */
	timer_start(&forwarder->review, load_relaxed(&forwarder->end.is_listed) ?
						monotonic_ns() + review_interval(forwarder) :
						0);
}

static void check_watcher(struct forwarder *forwarder)
{
	_Atomic uint8_t *watcher = &forwarder->peer->ring->slot_watcher;
	uint64_t now = monotonic_ns();

	forwarder->vain_since = forwarder->vain_since ?: now;
	/* The owner may have gone to sleep just as we saw it watching. */
	if (ring_must_wake(watcher)) {
		wake_owner(forwarder->peer);
	} else if (!ring_is_watched(watcher)) {
		forwarder->vain_since = 0;
	} else if (now - forwarder->vain_since > WATCHER_TIMEOUT) {
		give_up_on_watcher(forwarder);
		forwarder->vain_since = 0;
	}
}

static unsigned int poll_answers(struct ring_end *end)
{
	struct forwarder *forwarder = container_of(end, struct forwarder, end);
	unsigned int count = take_answers(forwarder);

	if (count || forwarder->tail == load_relaxed(&forwarder->head))
		forwarder->vain_since = 0;
	else
		check_watcher(forwarder);
	end->awaits_answer = forwarder->tail != load_relaxed(&forwarder->head);
	if (end->awaits_answer && unlikely(!load_relaxed(&forwarder->review_is_soon)) &&
	    ring_is_watched(end->watcher))
		schedule_review(forwarder);
	end->next = &forwarder->peer->ring->answers[forwarder->tail % RING_SLOTS];
	end->stamp = ring_stamp(forwarder->tail);
	return count;
}

static void time_out(struct forwarder *forwarder)
{
	struct peer *peer = forwarder->peer;
	uint32_t head;

	/* Some of them may not need the owner at all. */
	if (peer->way != MEMORY_AGENT)
		withdraw(forwarder);
	resume_queue(peer, true);
	head = load_acquire(&forwarder->head);
	for (uint32_t index = forwarder->tail; index != head; index++) {
		struct waiter *waiter = load_relaxed(&forwarder->sent[index % RING_SLOTS].waiter);

		if (waiter && waiter->time_out)
			waiter->time_out(waiter, forwarder->stall);
	}
}

/* A fragment has been in flight since the last review, and no answer has been taken. */
static void review_stall(struct forwarder *forwarder)
{
	if (take_answers(forwarder)) {
		store_relaxed(&forwarder->stall, 0);
		busy_poll_wake(&forwarder->end);
		return;
	}
	store_relaxed(&forwarder->stall, forwarder->stall + review_interval(forwarder));
	if (forwarder->stall < FORWARD_STALL ||
	    ring_is_watched(&forwarder->peer->ring->slot_watcher))
		give_up_on_watcher(forwarder);
	else
		wake_owner(forwarder->peer);
	if (forwarder->stall >= FORWARD_STALL)
		time_out(forwarder);
}

/* Unless anyone waits for the ring. What was cancelled may stay in it while its owner is stopped.
 */
static bool end_reviews(struct forwarder *forwarder)
{
	bool is_idle;

	biased_lock_visit(&forwarder->peer->ring_lock);
	is_idle = TAILQ_EMPTY(&forwarder->peer->queue);
	for (uint32_t index = forwarder->tail; is_idle && index != forwarder->head; index++)
		is_idle = !forwarder->sent[index % RING_SLOTS].waiter;
	forwarder->is_reviewed = !is_idle;
	biased_unlock(&forwarder->peer->ring_lock);
	return is_idle;
}

/*
 * The periodic check for a stalled ring. It locks no requester while answers are being taken, since
 * that would cost the lock's bias.
 */
static void review(struct timer *timer)
{
	struct forwarder *forwarder = container_of(timer, struct forwarder, review);
	uint32_t head = load_acquire(&forwarder->head), polls = busy_poll_count();

	busy_poll_add(&forwarder->end);
	if (forwarder->tail == forwarder->reviewed_tail &&
	    forwarder->tail != forwarder->reviewed_head) {
		review_stall(forwarder);
		if (forwarder->stall >= FORWARD_STALL && end_reviews(forwarder))
			return;
	} else {
		store_relaxed(&forwarder->stall, 0);
		if (head == forwarder->tail)
			resume_queue(forwarder->peer, false);
		else if (polls == forwarder->reviewed_polls &&
			 atomic_load(forwarder->end.watcher) == WATCHER_POLL)
			busy_poll_wake(&forwarder->end);
		if (head == forwarder->reviewed_head && head == forwarder->tail &&
		    end_reviews(forwarder))
			return;
	}
	forwarder->reviewed_head = load_acquire(&forwarder->head);
	forwarder->reviewed_tail = forwarder->tail;
	forwarder->reviewed_polls = polls;
	schedule_review(forwarder);
}

uint64_t forward_stall(const struct peer *peer)
{
	const struct forwarder *forwarder = load_acquire(&peer->forwarder);

	return forwarder ? load_relaxed(&forwarder->stall) : 0;
}

/* The file is made at once, as the program may later limit the size of files. */
int forward_open(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_FSIZE, &limit);
	file.areas = min_u64(limit.rlim_cur / RING_AREA_SIZE, AREAS);
	file.fd = sparse_file_create("arbel-rings", file.areas * RING_AREA_SIZE);
	busy_poll_reset();
	return file.fd < 0 ? errno : 0;
}

void forward_close(void)
{
	if (file.fd >= 0)
		close(file.fd);
	file.fd = -1;
}

/* An owner that has not yet seen its connection end would still answer in its old area. */
static uint32_t take_area(uint32_t owner)
{
	for (uint32_t area = 0; area < file.areas; area++) {
		if (atomic_exchange(&file.is_taken[area], true))
			continue;
		if (!member_is_alive(file.last_owner[area])) {
			file.last_owner[area] = owner;
			return area;
		}
		file.is_taken[area] = false;
	}
	return NO_INDEX;
}

/* The first message hands the ring over, and so must not be lost. */
static struct request_ring *lend_ring(struct peer *peer, uint32_t area)
{
	struct request_ring *ring;

	/* The last owner may have stored in it since it was freed. */
	sparse_file_punch(file.fd, area * RING_AREA_SIZE, RING_AREA_SIZE);
	ring = ring_map(file.fd, area);
	if (!ring)
		return NULL;
	ring->slot_watcher = WATCHER_WOKEN;
	if (send_ring_file(peer, area))
		return ring;
	ring_unmap(ring);
	return NULL;
}

static COLD bool open_ring(struct peer *peer)
{
	uint32_t area = take_area(peer->id);
	struct forwarder *forwarder = area == NO_INDEX ? NULL : calloc(1, sizeof(*forwarder));
	struct request_ring *ring = forwarder ? lend_ring(peer, area) : NULL;

	if (!ring) {
		if (area != NO_INDEX) {
			file.last_owner[area] = 0;
			file.is_taken[area] = false;
		}
		free(forwarder);
		return false;
	}
	forwarder->area = area;
	forwarder->peer = peer;
	forwarder->end =
		(struct ring_end){ .watcher = &ring->answer_watcher, .poll = poll_answers };
	forwarder->review.expired = review;
	store_release(&peer->ring, ring);
	store_release(&peer->forwarder, forwarder);
	return true;
}

void forward_free(struct peer *peer)
{
	struct forwarder *forwarder = peer->forwarder;

	if (!forwarder)
		return;
	ring_unmap(peer->ring);
	/* A forked child has closed the file by now, and leaves its parent's bytes alone. */
	sparse_file_punch(file.fd, forwarder->area * RING_AREA_SIZE, RING_AREA_SIZE);
	file.is_taken[forwarder->area] = false;
	free(forwarder);
}

bool forward_begin(struct peer *peer)
{
	biased_lock(&peer->ring_lock);
	if (unlikely(!peer_is_ready(peer)) || (unlikely(!peer->forwarder) && !open_ring(peer))) {
		biased_unlock(&peer->ring_lock);
		return false;
	}
	peer->forwarder->head_at_begin = peer->forwarder->head;
	return true;
}

void forward_end(struct peer *peer, struct waiter *waiter, bool wants_room)
{
	struct forwarder *forwarder = peer->forwarder;
	bool has_sent = forwarder->head != forwarder->head_at_begin;

	if (unlikely(wants_room))
		enqueue(peer, waiter);
	else if (waiter && unlikely(waiter->queued_on))
		dequeue(peer, waiter);
	if ((has_sent || wants_room) && (unlikely(!forwarder->is_reviewed) ||
					 (unlikely(!load_relaxed(&forwarder->review_is_soon)) &&
					  (ring_is_watched(&peer->ring->slot_watcher) ||
					   ring_is_watched(&peer->ring->answer_watcher))))) {
		forwarder->is_reviewed = true;
		schedule_review(forwarder);
	}
	biased_unlock(&peer->ring_lock);
	if (!has_sent)
		return;
	busy_poll_await_answer();
	if (ring_must_wake(&peer->ring->slot_watcher))
		wake_owner(peer);
}

static ALWAYS_INLINE bool is_inline(const struct request *request)
{
	return request->length <= sizeof(((struct ring_slot *)NULL)->bytes) &&
	       request->span == request->length;
}

char *forward_reserve(struct peer *peer, struct waiter *waiter, const struct request *request)
{
	struct forwarder *forwarder = peer->forwarder;
	uint32_t head = forwarder->head, tail = load_acquire(&forwarder->tail);
	struct forwarded *sent = &forwarder->sent[head % RING_SLOTS];
	uint32_t position = forwarder->data_head;

	/* Those who are waiting for room get it first. */
	if (unlikely(head - tail == RING_SLOTS) ||
	    (unlikely(!TAILQ_EMPTY(&peer->queue)) && waiter != load_relaxed(&peer->resumed)))
		return NULL;
	if (is_inline(request)) {
		sent->data = peer->ring->slots[head % RING_SLOTS].bytes;
	} else {
		/* An empty ring starts again at the front, so that light use touches few pages. */
		if (head == tail || position % RING_DATA_SIZE + request->span > RING_DATA_SIZE)
			position = ALIGN_UP(position, RING_DATA_SIZE);
		if (head != tail &&
		    data_in_use(forwarder, tail, position + request->span) > RING_DATA_SIZE)
			return NULL;
		sent->data = peer->ring->data + position % RING_DATA_SIZE;
	}
	sent->data_position = position;
	return sent->data;
}

void forward_fill(struct peer *peer, char *room, const void *data, uint32_t span)
{
	if (span == sizeof(uint64_t))
		memcpy(room, data, sizeof(uint64_t));
	else if (span >= RING_COPY_LEAST)
		copy_to_ring(&peer->forwarder->timing, room, data, span);
	else if (span)
		memcpy(room, data, span);
}

void forward_commit(struct peer *peer, struct waiter *waiter, const struct request *request,
		    bool signaled)
{
	struct forwarder *forwarder = peer->forwarder;
	uint32_t head = forwarder->head;
	struct forwarded *sent = &forwarder->sent[head % RING_SLOTS];
	struct ring_slot *slot = &peer->ring->slots[head % RING_SLOTS];
	bool is_stream = request->span < RING_COPY_LEAST &&
			 head - load_relaxed(&forwarder->tail) >= LEAST_STREAM;

	store_relaxed(&sent->waiter, waiter);
	sent->span = request->span;
	sent->length = request->length;
	sent->opcode = request->opcode;
	sent->signaled = signaled;
	slot->opcode = request->opcode;
	slot->incarnation = request->incarnation;
	slot->flags = FIELD_PREP(SLOT_TRANSPORT, request->transport) |
		      FIELD_PREP(SLOT_MTU, request->mtu) |
		      (request->solicited ? SLOT_SOLICITED : 0) |
		      (is_inline(request) ? SLOT_INLINE : 0);
	slot->dest_qpn = request->dest_qpn;
	slot->source_qpn = request->source_qpn;
	slot->xrc_target = request->xrc_target;
	slot->psn = request->psn;
	slot->key = request->key;
	slot->immediate = request->immediate;
	slot->source = request->source;
	slot->length = request->length;
	slot->address = request->address;
	if (operation_of(request->opcode)->flags & OP_ATOMIC) {
		slot->swap_add = request->swap_add;
		slot->compare = request->compare;
	} else if (!is_inline(request)) {
		slot->offset = request->offset;
		slot->span = request->span;
		slot->data = sent->data_position % RING_DATA_SIZE;
		store_relaxed(&forwarder->data_head,
			      sent->data_position + ALIGN_UP(request->span, CACHE_LINE));
	}
	/* Pairs with the acquire in is_filled(). Withdrawing a slot needs it stamped. */
	atomic_store_explicit(&slot->stamp, ring_stamp(head) | (is_stream ? SLOT_IN_STREAM : 0),
			      memory_order_release);
	store_release(&forwarder->head, head + 1);
	prefetch_for_write(&peer->ring->slots[(head + PREFETCH_DISTANCE) % RING_SLOTS]);
	if (waiter)
		waiter->in_flight++;
}

enum resp_status forward_fragment(struct peer *peer, struct waiter *waiter, struct request *request,
				  const void *data)
{
	enum resp_status status = RESP_LATER;
	char *room;

	if (!forward_begin(peer))
		return peer_is_ready(peer) ? RESP_BUSY : RESP_SILENCE;
	request->span = min_u64(request->span, RING_MAX_SPAN);
	room = forward_reserve(peer, waiter, request);
	if (!room)
		status = RESP_QUEUED;
	else if (operation_of(request->opcode)->flags & OP_OUTBOUND && request->span &&
		 !copy_for(request, room, data))
		status = RESP_LOCAL_FAULT;
	else
		forward_commit(peer, waiter, request, false);
	forward_end(peer, waiter, !room && waiter);
	return status;
}

enum resp_status respond_if_able(struct peer *peer, struct qp_context *qp,
				 const struct request *request, void *data)
{
	enum resp_status status =
		likely(peer->way != MEMORY_AGENT) ? respond(peer, qp, request, data) : RESP_OWNER;

	return unlikely(status == RESP_OWNER) && peer == &self ? RESP_BUSY : status;
}

enum resp_status forward_await_peer(struct peer *peer, struct waiter *waiter)
{
	bool waits;

	biased_lock_visit(&peer->ring_lock);
	enqueue(peer, waiter);
	/* The agent sets the state and then looks at the queue. */
	atomic_thread_fence(memory_order_seq_cst);
	waits = atomic_load(&peer->state) == PEER_CONNECTING;
	if (!waits)
		dequeue(peer, waiter);
	biased_unlock(&peer->ring_lock);
	return waits ? RESP_QUEUED : RESP_BUSY;
}

void forward_cancel(struct peer *peer, struct waiter *waiter)
{
	struct forwarder *forwarder;

	if (!waiter->in_flight && !load_relaxed(&waiter->queued_on))
		return;
	biased_lock_visit(&peer->ring_lock);
	dequeue(peer, waiter);
	forwarder = peer->forwarder;
	for (uint32_t i = 1; waiter->in_flight && i <= RING_SLOTS; i++) {
		uint32_t slot = (forwarder->head - i) % RING_SLOTS;

		if (forwarder->sent[slot].waiter != waiter)
			continue;
		store_relaxed(&forwarder->sent[slot].waiter, NULL);
		/* Lest it land after its QP has been reset and connected again. */
		store_relaxed(&peer->ring->slots[slot].opcode, ARBEL_OP_COUNT);
		waiter->in_flight--;
	}
	biased_unlock(&peer->ring_lock);
}

void forward_invite(struct peer *peer, uint64_t length)
{
	struct forwarder *forwarder;
	bool invites;

	store_relaxed(&peer->copies_before_invitation, LAST_INVITATION);
	if (!forward_begin(peer))
		return;
	forwarder = peer->forwarder;
	invites = ring_must_wake(&peer->ring->slot_watcher);
	if (forwarder->head - forwarder->head_at_invitation > INVITATION_PAYOFF)
		forwarder->invitation_gap = 0;
	else if (invites)
		forwarder->invitation_gap =
			min_u64(4 * forwarder->invitation_gap + FIRST_INVITATION, LAST_INVITATION);
	forwarder->head_at_invitation = forwarder->head;
	store_relaxed(&peer->copies_before_invitation,
		      forwarder->invitation_gap + FIRST_INVITATION);
	forward_end(peer, NULL, false);
	if (invites && !load_relaxed(&forwarder->must_lend))
		peer_notify(peer, MESSAGE_RING, 0, length >= RING_MAX_SPAN);
}

void forward_answered(struct peer *peer)
{
	struct forwarder *forwarder = load_acquire(&peer->forwarder);

	device_handlers.activity();
	if (forwarder)
		busy_poll_wake(&forwarder->end);
}

void forward_lend_again(struct peer *peer)
{
	struct forwarder *forwarder = load_acquire(&peer->forwarder);

	if (forwarder)
		store_relaxed(&forwarder->must_lend, true);
}

void forward_fail_all(struct peer *peer)
{
	struct forwarder *forwarder;

	/* After this, nobody adds to the ring. */
	biased_lock_visit(&peer->ring_lock);
	forwarder = peer->forwarder;
	biased_unlock(&peer->ring_lock);
	if (forwarder) {
		while (take_answers(forwarder))
			;
		while (forwarder->tail != forwarder->head)
			deliver(forwarder, RESP_SILENCE, 1);
		busy_poll_remove(&forwarder->end);
		timer_cancel(&forwarder->review);
	}
	resume_queue(peer, true);
}
