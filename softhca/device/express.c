/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/device/express.h"

#include "softhca/device/outcome.h"
#include "softhca/device/responder-steps.h"

/* A copy of up to this many bytes takes less time than the checks before it. */
#define SHORT_MESSAGE 4096

static ALWAYS_INLINE bool finish(struct requester *requester, const struct request *request,
				 bool signaled)
{
	requester->base.psn = request_next_psn(request);
	outcome_count(requester, request, true);
	if (signaled)
		return outcome_write(requester, (struct outcome){ .opcode = request->opcode,
								  .byte_count = request->length });
	requester->completed++;
	requester->report->requests++;
	return true;
}

static ALWAYS_INLINE bool send_whole(struct requester *requester, struct wqe_link link)
{
	struct wqe_cursor cursor;
	struct request request;
	struct piece piece;
	enum answer answer;
	bool signaled;

	if (unlikely(wqe_read_header(requester, requester->completed, link, false, &cursor,
				     &request, &signaled) ||
		     cursor.at == cursor.end ||
		     wqe_read_piece(requester, link.opcode, &cursor, &piece) ||
		     cursor.at != cursor.end || piece.on_demand ||
		     piece.length - 1 >= FRAGMENT_SIZE))
		return false;
	request.length = request.span = piece.length;
	request.source_key = piece.key;
	answer = respond_inline(requester->to.peer, requester->to.qp, &request, piece.data);
	if (likely(answer == ANSWER_DONE))
		return finish(requester, &request, signaled);
	if (answer >= ANSWER_INVALID_REQUEST && answer <= ANSWER_OPERATION_ERROR)
		requester->refusal = answer;
	return false;
}

#define WHOLE(name, opcode)                                                                    \
	static __attribute__((noinline)) bool name(struct requester *requester, uint8_t units) \
	{                                                                                      \
		return send_whole(requester, (struct wqe_link){ opcode, units });              \
	}

WHOLE(whole_send, ARBEL_OP_SEND)
WHOLE(whole_send_imm, ARBEL_OP_SEND_IMM)
WHOLE(whole_write, ARBEL_OP_WRITE)
WHOLE(whole_write_imm, ARBEL_OP_WRITE_IMM)
WHOLE(whole_read, ARBEL_OP_READ)
WHOLE(whole_compare_swap, ARBEL_OP_COMPARE_SWAP)
WHOLE(whole_fetch_add, ARBEL_OP_FETCH_ADD)

/* A key that has come twice running is worth a grant. One in a long rotation is not. */
static ALWAYS_INLINE bool repeats(uint32_t *last_key, uint32_t key)
{
	bool same = *last_key == key;

	*last_key = key;
	return same;
}

/* The WQE's only data segment, if it is inline or our grant covers it; otherwise NULL. */
static ALWAYS_INLINE char *granted_piece(struct requester *requester, struct wqe_cursor cursor,
					 uint8_t flags, uint32_t *length)
{
	const struct arbel_data_seg *seg = (const void *)cursor.at;
	struct grant *grant = &requester->local_grant;
	uint64_t iova = be64toh(load_relaxed(&seg->addr));
	uint32_t key = be32toh(load_relaxed(&seg->lkey));

	*length = be32toh(load_relaxed(&seg->byte_count));
	if (flags & OP_OUTBOUND && *length & ARBEL_INLINE) {
		char *data = (char *)seg + sizeof(struct arbel_inline_seg);

		*length &= ARBEL_INLINE_LENGTH;
		return *length && *length <= cursor.end - data ? data : NULL;
	}
	if (unlikely(cursor.at + sizeof(*seg) != cursor.end || *length - 1 >= SHORT_MESSAGE))
		return NULL;
	if (unlikely(!grant_is_current(grant, self.map.tables, requester->shared, key))) {
		if (repeats(&requester->last_lkey, key))
			grant_renew(grant, &self, requester->shared, key, iova);
		return NULL;
	}
	return likely(grant_covers(grant, local_access(flags), iova, *length)) ?
		       grant_pointer(grant, iova) :
		       NULL;
}

/* Under the responder lock. False, with nothing changed, for whatever needs more thought. */
static ALWAYS_INLINE bool respond_by_grant(struct requester *requester, struct qp_context *qp,
					   const struct request *request, char *data)
{
	const struct operation *operation = operation_of(request->opcode);
	struct grant *grant = &requester->remote_grant;
	struct peer *peer = requester->to.peer;
	char *mapped;

	if (unlikely(!expects(qp, request) || !(qp->access & operation->access) || qp->parked_end ||
		     qp->counted))
		return false;
	if (unlikely(!grant_is_current(grant, peer->map.tables, qp, request->key))) {
		if (repeats(&requester->last_rkey, request->key))
			grant_renew(grant, peer, qp, request->key, request->address);
		return false;
	}
	if (unlikely(!grant_covers(grant, operation->access, request->address, request->length)))
		return false;
	mapped = grant_pointer(grant, request->address);
	if (operation->flags & OP_ATOMIC) {
		if (unlikely(request->length != sizeof(uint64_t) ||
			     (request->address | (uintptr_t)mapped) % sizeof(uint64_t)) ||
		    change_word(peer, grant->sync, request, mapped, data) != ANSWER_DONE)
			return false;
	} else if (operation->flags & OP_READ) {
		copy_mapped(mapped, data, request->length, FROM_PEER);
	} else if (likely(!grant->sync)) {
		copy_mapped(mapped, data, request->length, TO_PEER_IN_ORDER);
	} else {
		return false;
	}
	advance(qp, request);
	return true;
}

/* A short one-sided request on RC, through the keys that the last ones used. */
static ALWAYS_INLINE bool send_by_grant(struct requester *requester, struct wqe_link link,
					express_lane *otherwise)
{
	struct qp_context *qp = requester->to.qp;
	struct wqe_cursor cursor;
	struct request request;
	bool signaled, done;
	char *data;

	if (unlikely(requester->base.transport != TRANSPORT_RC ||
		     wqe_read_header(requester, requester->completed, link, false, &cursor,
				     &request, &signaled) ||
		     cursor.at == cursor.end))
		return otherwise(requester, link.units);
	data = granted_piece(requester, cursor, operation_of(link.opcode)->flags, &request.length);
	request.span = request.length;
	if (unlikely(!data || !lock_try(&qp->responder)))
		return otherwise(requester, link.units);
	done = respond_by_grant(requester, qp, &request, data);
	lock_release(&qp->responder);
	return likely(done) ? finish(requester, &request, signaled) :
			      otherwise(requester, link.units);
}

#define BY_GRANT(name, opcode)                                                                     \
	static bool granted_##name(struct requester *requester, uint8_t units)                     \
	{                                                                                          \
		return send_by_grant(requester, (struct wqe_link){ opcode, units }, whole_##name); \
	}

BY_GRANT(write, ARBEL_OP_WRITE)
BY_GRANT(read, ARBEL_OP_READ)
BY_GRANT(compare_swap, ARBEL_OP_COMPARE_SWAP)
BY_GRANT(fetch_add, ARBEL_OP_FETCH_ADD)

express_lane *const express_lanes[ARBEL_OP_COUNT] = {
	[ARBEL_OP_SEND] = whole_send,
	[ARBEL_OP_SEND_IMM] = whole_send_imm,
	[ARBEL_OP_WRITE] = granted_write,
	[ARBEL_OP_WRITE_IMM] = whole_write_imm,
	[ARBEL_OP_READ] = granted_read,
	[ARBEL_OP_COMPARE_SWAP] = granted_compare_swap,
	[ARBEL_OP_FETCH_ADD] = granted_fetch_add,
};
