// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/requester.h"

#include "softhca/config.h"
#include "softhca/device/completion.h"
#include "softhca/device/delegate.h"
#include "softhca/device/event.h"
#include "softhca/device/path.h"
#include "softhca/device/qp.h"
#include "softhca/device/responder.h"
#include "softhca/device/stall.h"
#include "softhca/device/wqe.h"
#include "softhca/fabric/multicast.h"

/* Bounds one turn of the locks, which fences and other senders wait for. */
#define FRAGMENT_SIZE (UINT32_C(1) << 20)
/* What is copied under the device lock before others get a turn. */
#define AGENT_BUDGET (UINT64_C(8) << 20)

enum progress {
	PROGRESS_STALLED,
	PROGRESS_MADE,
};

/* What one run of the requester has to work with. */
struct turn {
	const struct reply *reply; /* to the fragment that is offered first */
	uint64_t copied;
};

static struct qp *qp_of(struct requester *requester)
{
	return container_of(requester, struct qp, requester);
}

static void stop_waiting(struct requester *requester)
{
	if (requester->link.peer && requester->link.peer != &self)
		delegate_cancel(requester->link.peer, &requester->waiter);
	requester->wait = WAIT_NONE;
}

static void unlink_peer(struct requester *requester)
{
	stop_waiting(requester);
	if (requester->link.peer)
		peer_put(requester->link.peer);
	requester->link = (struct link){};
}

/* The kernel marks a death before anyone can have waited for it, so this is never late. */
static ALWAYS_INLINE bool link_holds(const struct link *link, uint32_t qpn)
{
	return link->qp && link->qpn == qpn && peer_is_ready(link->peer) &&
	       member_is_alive(link->peer->id);
}

static enum answer relink(struct requester *requester, uint32_t qpn)
{
	struct link *link = &requester->link;
	uint32_t index, member = fabric_find_number(NUMBERS_QP, qpn, &index);

	if (!member_is_alive(member) || index >= MAX_QPS) {
		unlink_peer(requester);
		return ANSWER_SILENCE;
	}
	if (!link->peer || link->peer->id != member ||
	    atomic_load(&link->peer->state) == PEER_LOST) {
		bool refused = link->peer && link->peer->id == member;

		unlink_peer(requester);
		/* Connecting again at once would go round for ever. */
		link->peer = refused ? NULL : peer_get(member);
		if (!link->peer)
			return ANSWER_SILENCE;
	}
	link->qpn = qpn;
	link->qp = peer_is_ready(link->peer) ? &link->peer->map.tables->qps[index] : NULL;
	return link->qp ? ANSWER_DONE : delegate_await_welcome(link->peer, &requester->waiter);
}

static COLD enum answer take_reply(struct request *request, void *data, struct turn *turn)
{
	const struct reply *reply = turn->reply;

	turn->reply = NULL;
	request->span = min_u64(request->span, BOUNCE_SLOT_SIZE);
	if (reply->answer == ANSWER_DONE && request->span &&
	    !(operation_of(request->opcode)->flags & OP_OUTBOUND))
		memcpy(data, reply->data, request->span);
	return reply->answer;
}

/* Puts a fragment before its responder, here if we can. It may come back shorter. */
static ALWAYS_INLINE enum answer offer(struct requester *requester, struct request *request,
				       void *data, struct turn *turn)
{
	struct link *link = &requester->link;
	enum answer answer;

	if (unlikely(turn->reply))
		return take_reply(request, data, turn);
	if (unlikely(!link_holds(link, request->dest_qpn))) {
		answer = relink(requester, request->dest_qpn);
		if (answer != ANSWER_DONE)
			return answer;
	}
	if (likely(link->peer->way != MEMORY_AGENT)) {
		answer = respond(link->peer, link->qp, request, data);
		if (likely(answer != ANSWER_OWNER))
			return answer;
	}
	request->span = min_u64(request->span, BOUNCE_SLOT_SIZE);
	return delegate(link->peer, &requester->waiter, request, data);
}

/* Before its CQE, which lets the program post over it. */
static ALWAYS_INLINE void finish_with_wqe(const struct requester *requester)
{
	if (unlikely(requester->uar))
		wqe_erase_link(requester);
}

static ALWAYS_INLINE void retire(struct requester *requester)
{
	requester->completed++;
	requester->offset = requester->position = 0;
	requester->begun = false;
}

static COLD void fail_qp(struct requester *requester)
{
	if (atomic_exchange(&requester->shared->state, QP_ERROR) != QP_ERROR)
		event_raise_on_qp(&self, requester->shared, ARBEL_EVENT_QP_FATAL);
	qp_flush_receives(qp_of(requester));
}

/* Writes the oldest WQE's CQE, or keeps its outcome until the CQ's lock can be had. */
static ALWAYS_INLINE enum progress complete(struct requester *requester, struct outcome outcome)
{
	struct cq_context *cq = requester->cq->shared;
	struct arbel_cqe *entry;
	enum cq_room room = completion_begin(&self, cq, &entry);

	if (likely(room == CQ_ROOM)) {
		finish_with_wqe(requester);
		completion_fill(cq, entry, requester->base.source_qpn,
				arbel_wqe_offset(&requester->queue, requester->completed),
				outcome.syndrome ? ARBEL_CQE_SEND_ERROR : outcome.opcode);
		entry->flags = ARBEL_CQE_IS_SEND;
		entry->byte_count = htobe32(outcome.byte_count);
		completion_set_syndrome(entry, outcome.syndrome);
		completion_end(&self, cq, entry, COMMIT_NO_DEBT, outcome.syndrome);
	} else if (room == CQ_BROKEN) {
		fail_qp(requester);
	} else {
		requester->outcome = outcome;
		requester->outcome.pending = true;
		cq_note_blocked(requester->cq);
		stall_locally(requester);
		return PROGRESS_STALLED;
	}
	retire(requester);
	return PROGRESS_MADE;
}

static ALWAYS_INLINE void note_progress(struct requester *requester)
{
	if (unlikely(requester->trouble.since || requester->wait)) {
		stop_waiting(requester);
		requester->trouble = (struct trouble){};
	}
}

/* The state changes first: a program that has polled the error must find it so. */
static COLD enum progress fail_request(struct requester *requester, uint8_t syndrome)
{
	_Atomic uint8_t *state = &requester->shared->state;
	uint8_t before = atomic_load(state);
	enum progress progress;

	note_progress(requester);
	if (requester->base.transport == TRANSPORT_RC)
		atomic_store(state, QP_ERROR);
	else if (before != QP_ERROR)
		atomic_compare_exchange_strong(state, &before, QP_SQE);
	progress = complete(requester, (struct outcome){ .syndrome = syndrome });
	if (requester->base.transport == TRANSPORT_RC)
		qp_flush_receives(qp_of(requester));
	return progress;
}

static ALWAYS_INLINE enum progress succeed(struct requester *requester, const struct work *work)
{
	requester->base.psn = request_next_psn(&work->request);
	if (work->signaled)
		return complete(requester, (struct outcome){ .opcode = work->request.opcode,
							     .byte_count = work->request.length });
	finish_with_wqe(requester);
	retire(requester);
	return PROGRESS_MADE;
}

/* Returns 0 if the requester now waits. UC and UD hear no refusal: their message is just lost. */
static uint8_t judge(struct requester *requester, enum answer answer)
{
	requester->begun = true;
	switch (answer) {
	case ANSWER_INVALID_REQUEST:
		return ARBEL_SYNDROME_REMOTE_INVALID;
	case ANSWER_ACCESS_ERROR:
		return ARBEL_SYNDROME_REMOTE_ACCESS;
	case ANSWER_OPERATION_ERROR:
		return ARBEL_SYNDROME_REMOTE_OP;
	default:
		return stall(requester, answer);
	}
}

/* For tests of all that resumes: every request is left to the agent, halfway if it has bytes. */
static COLD enum progress suspend(struct requester *requester)
{
	requester->begun = true;
	requester->wait = WAIT_TIMER;
	timer_start(&requester->timer, 0);
	return PROGRESS_STALLED;
}

static ALWAYS_INLINE char *choose_fragment(struct work *work, uint32_t offset)
{
	const struct piece *piece = work->pieces;
	uint32_t into = offset;

	work->request.offset = offset;
	if (unlikely(!work->count))
		return NULL;
	for (; unlikely(into >= piece->length) && piece + 1 < work->pieces + work->count; piece++)
		into -= piece->length;
	work->request.span = min_u64(piece->length - into, FRAGMENT_SIZE);
	return piece->data + into;
}

static ALWAYS_INLINE enum progress send_fragment(struct requester *requester, struct work *work,
						 struct turn *turn)
{
	struct request *request = &work->request;
	uint8_t flags = operation_of(request->opcode)->flags;
	char gathered[MAX_MTU_BYTES];
	enum answer answer;
	char *data;

	/* A short list goes as one fragment, and so in one copy by any way. */
	if (unlikely(work->count > 1) && flags & OP_OUTBOUND &&
	    request->length <= sizeof(gathered)) {
		wqe_gather(work, gathered);
		work->pieces[0] = (struct piece){ gathered, request->length };
		work->count = 1;
	}
	if (unlikely(requester->offset > request->length))
		return fail_request(requester, ARBEL_SYNDROME_LOCAL_QP_OP);
	data = choose_fragment(work, requester->offset);
	if (unlikely(requester->suspends)) {
		if (request->length < 2 || flags & OP_ATOMIC ||
		    request->length == sizeof(uint64_t)) {
			if (!requester->begun)
				return suspend(requester);
		} else if (request->offset < request->length / 2) {
			request->span =
				min_u64(request->span, request->length / 2 - request->offset);
		}
	}

	answer =
		likely(requester->arrives) ? offer(requester, request, data, turn) : ANSWER_SILENCE;
	if (unlikely(answer != ANSWER_DONE)) {
		uint8_t syndrome = judge(requester, answer);

		if (!syndrome)
			return PROGRESS_STALLED;
		if (request->transport == TRANSPORT_RC)
			return fail_request(requester, syndrome);
		request->span = request->length - request->offset;
	}
	note_progress(requester);
	turn->copied += request->span;
	if (likely(request_is_last(request)))
		return succeed(requester, work);
	requester->begun = true;
	requester->offset += request->span;
	/* A fence may pass here, so the keys must be read after it. */
	lock_next_turn(&requester->shared->requester);
	atomic_thread_fence(memory_order_seq_cst);
	return requester->suspends && requester->offset == request->length / 2 ?
		       suspend(requester) :
		       PROGRESS_MADE;
}

/* False if it must wait. */
static bool deliver_datagram(struct requester *requester, struct request *request, char *data,
			     struct turn *turn)
{
	enum answer answer = offer(requester, request, data, turn);

	if (answer != ANSWER_DONE && !judge(requester, answer))
		return false;
	note_progress(requester);
	return true;
}

static bool deliver_to_group(struct requester *requester, struct request *request, char *data,
			     const uint8_t *gid, struct turn *turn)
{
	/* The reply is for the QP at this position, even if that has since left the group. */
	if (turn->reply) {
		if (!deliver_datagram(requester, request, data, turn))
			return false;
		requester->position++;
	}
	for (; (request->dest_qpn = multicast_next(gid, &requester->position));
	     requester->position++)
		if (!deliver_datagram(requester, request, data, turn))
			return false;
	return true;
}

static enum progress send_datagram(struct requester *requester, struct work *work,
				   struct turn *turn)
{
	const struct arbel_ud_seg seg = *work->datagram;
	const struct ib_uverbs_qp_dest path = path_of_av(&seg.av);
	struct request request = work->request;
	char packet[GRH_SIZE + MAX_MTU_BYTES];
	char *data = work->count == 1 ? work->pieces[0].data : packet + GRH_SIZE;
	bool sent = true;

	if (request.length > mtu_bytes(request.mtu))
		return fail_request(requester, ARBEL_SYNDROME_LOCAL_LENGTH);
	if (FIELD_GET(ARBEL_AV_PD, be32toh(seg.av.port_pd)) != requester->shared->pd)
		return fail_request(requester, ARBEL_SYNDROME_LOCAL_QP_OP);
	if (requester->suspends && !requester->begun)
		return suspend(requester);

	request.dest_qpn = be32toh(seg.dest_qpn) & QPN_MASK;
	request.key =
		be32toh(seg.qkey) & ARBEL_QKEY_OWN ? requester->shared->qkey : be32toh(seg.qkey);
	request.source = path_source_word(requester->device, &path);
	request.length += GRH_SIZE;
	request.offset = path.is_global ? 0 : GRH_SIZE;
	request.span = request.length - request.offset;
	if (path.is_global || work->count > 1)
		wqe_gather(work, packet + GRH_SIZE);
	if (path.is_global) {
		request.source |= ARBEL_CQE_GRH;
		path_write_grh(requester->device, &path, &request, (uint8_t *)packet);
		data = packet;
	}

	if (!path_arrives(&path))
		turn->reply = NULL;
	else if (!path.is_global || !gid_is_multicast(path.dgid))
		sent = deliver_datagram(requester, &request, data, turn);
	else if (request.dest_qpn == MULTICAST_QPN)
		sent = deliver_to_group(requester, &request, data, path.dgid, turn);
	if (!sent)
		return PROGRESS_STALLED;
	note_progress(requester);
	turn->copied += request.span;
	return succeed(requester, work);
}

static ALWAYS_INLINE enum progress execute(struct requester *requester, struct turn *turn)
{
	struct work work;
	uint8_t syndrome = wqe_read(requester, &work);

	if (unlikely(syndrome)) {
		turn->reply = NULL;
		if (syndrome != SYNDROME_AGAIN)
			return fail_request(requester, syndrome);
		stall_locally(requester);
		return PROGRESS_STALLED;
	}
	if (work.request.transport == TRANSPORT_UD)
		return send_datagram(requester, &work, turn);
	return send_fragment(requester, &work, turn);
}

/* Whatever is to be done for the oldest WQE when it is not simply to be sent. */
static COLD enum progress step_unusually(struct requester *requester, uint8_t state,
					 struct turn *turn)
{
	static const struct reply silence = { .answer = ANSWER_SILENCE };
	struct outcome outcome = requester->outcome;

	if (outcome.pending) {
		requester->outcome.pending = false;
		if (!complete(requester, outcome))
			return PROGRESS_STALLED;
		note_progress(requester);
		return PROGRESS_MADE;
	}
	if (state == QP_ERROR || state == QP_SQE) {
		turn->reply = NULL;
		note_progress(requester);
		return complete(requester, (struct outcome){ .syndrome = ARBEL_SYNDROME_FLUSHED });
	}
	if (state != QP_RTS && !(state == QP_SQD && requester->begun))
		return PROGRESS_STALLED;
	if (requester->wait == WAIT_ANSWER && !turn->reply) {
		uint8_t syndrome = stall(requester, ANSWER_LATER);

		if (!syndrome)
			return PROGRESS_STALLED;
		/* Overdue. An unreliable message is lost, as if the peer had said nothing. */
		if (requester->base.transport == TRANSPORT_RC)
			return fail_request(requester, syndrome);
		turn->reply = &silence;
	}
	return execute(requester, turn);
}

static COLD void note_drained(struct requester *requester)
{
	if (atomic_load(&requester->shared->state) != QP_SQD || requester->begun ||
	    requester->outcome.pending)
		return;
	requester->notify_drained = false;
	event_raise_on_qp(&self, requester->shared, ARBEL_EVENT_SQ_DRAINED);
}

/* Under the requester lock. */
static void run(struct requester *requester, const struct reply *reply, uint64_t budget)
{
	struct qp_context *shared = requester->shared;
	struct turn turn = { .reply = reply };
	/* Pairs with the release in the provider's post. */
	uint16_t posted = be32toh(load_acquire(&requester->record->word[0]));

	/* A command that holds the QP resumes it afterwards. */
	while (requester->completed != posted &&
	       likely(!atomic_load_explicit(&shared->held, memory_order_relaxed))) {
		uint8_t state = atomic_load_explicit(&shared->state, memory_order_relaxed);
		enum progress progress;

		if (unlikely((uint16_t)(posted - requester->completed) > requester->queue.depth)) {
			if (state >= QP_RTS)
				fail_qp(requester);
			break;
		}
		if (unlikely(turn.copied > budget)) {
			timer_start(&requester->timer, 0);
			break;
		}
		if (likely(state == QP_RTS && !requester->wait))
			progress = execute(requester, &turn);
		else
			progress = step_unusually(requester, state, &turn);
		if (unlikely(progress == PROGRESS_STALLED))
			break;
	}
	if (unlikely(requester->notify_drained))
		note_drained(requester);
}

void requester_ring(struct requester *requester)
{
	struct lock *lock = &requester->shared->requester;

	lock_acquire(lock, PATIENCE_ENDLESS);
	if (likely(!requester->wait) || stall_may_retry(requester))
		run(requester, NULL, UINT64_MAX);
	lock_release(lock);
}

static void resume_with(struct waiter *waiter, const struct reply *reply)
{
	struct requester *requester = container_of(waiter, struct requester, waiter);
	struct lock *lock = &requester->shared->requester;

	lock_acquire(lock, PATIENCE_ENDLESS);
	run(requester, requester->wait == WAIT_ANSWER ? reply : NULL, AGENT_BUDGET);
	lock_release(lock);
}

void requester_resume(struct requester *requester)
{
	resume_with(&requester->waiter, NULL);
}

static void resume_on_time(struct timer *timer)
{
	requester_resume(container_of(timer, struct requester, timer));
}

void requester_tidy(struct requester *requester)
{
	struct lock *lock = &requester->shared->requester;
	struct peer *peer;

	lock_acquire(lock, PATIENCE_ENDLESS);
	peer = requester->link.peer;
	if (peer && atomic_load(&peer->state) == PEER_LOST && !requester->wait)
		unlink_peer(requester);
	if (atomic_load(&requester->shared->state) == QP_ERROR)
		run(requester, NULL, AGENT_BUDGET);
	lock_release(lock);
}

void requester_init(struct requester *requester, struct qp_context *shared, const struct ring *ring,
		    const struct arbel_queue_geometry *queue, struct cq *cq)
{
	*requester = (struct requester){
		.shared = shared,
		.buffer = segment_at(&self.map, ring->buffer),
		.record = segment_at(&self.map, ring->low_record),
		.cq = cq,
		.queue = *queue,
		.base = { .transport = shared->type, .source_qpn = shared->number },
		.user = region_user(self.map.tables, shared),
		.suspends = config_get()->suspend,
		.timer = { .expired = resume_on_time },
		.waiter = { .resume = resume_with },
	};
}

void requester_reset(struct requester *requester)
{
	unlink_peer(requester);
	retire(requester);
	requester->completed = 0;
	requester->outcome.pending = false;
	requester->notify_drained = false;
	requester->trouble = (struct trouble){};
}

struct peer *requester_connect(struct requester *requester)
{
	if (!requester->arrives || requester->base.transport == TRANSPORT_UD)
		return NULL;
	relink(requester, requester->base.dest_qpn);
	return requester->link.peer ? peer_get(requester->link.peer->id) : NULL;
}
