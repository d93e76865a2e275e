/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/transport/fast-path.h"

#include "softhca/transport/completer.h"
#include "softhca/transport/responder-steps.h"

/* A copy of up to this many bytes takes less time than the checks before it. */
#define SHORT_MESSAGE 4096
/*
 * Only under the lock does a send learn that no cached key will do. So while none succeeds, just
 * a few try: enough to see each of the two keys twice, and then use it.
 */
#define SENDS_THAT_TRY 5
#define SENDS_PER_ROUND 128

static ALWAYS_INLINE bool finish(struct requester *requester, const struct request *request,
				 bool signaled)
{
	requester->base.psn = request_next_psn(request);
	completer_count(requester, request, true);
	if (signaled)
		return completer_write(requester,
				       (struct send_status){ .opcode = request->opcode,
							     .byte_count = request->length });
	requester->completed++;
	requester->report->requests++;
	return true;
}

static ALWAYS_INLINE bool conclude(struct requester *requester, const struct request *request,
				   bool signaled, enum answer answer)
{
	if (likely(answer == ANSWER_DONE))
		return finish(requester, request, signaled);
	if (answer_is_refusal(answer))
		requester->refusal = answer;
	return false;
}

static ALWAYS_INLINE bool send_whole(struct requester *requester, struct wqe_link link)
{
	struct wqe_cursor cursor;
	struct request request;
	struct sge sge;
	enum answer answer;
	bool signaled;

	if (unlikely(wqe_read_header(requester, requester->completed, link, false, &cursor,
				     &request, &signaled) ||
		     cursor.at == cursor.end ||
		     wqe_read_sge(requester, link.opcode, &cursor, &sge) ||
		     cursor.at != cursor.end || sge.guarded || sge.length - 1 >= FRAGMENT_SIZE))
		return false;
	request.length = request.span = sge.length;
	request.source_key = sge.key;
	answer = respond_inline(requester->to.peer, requester->to.qp, &request, sge.data);
	return conclude(requester, &request, signaled, answer);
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

/* A key that has come twice running is worth caching. One in a long rotation is not. */
static ALWAYS_INLINE bool repeats(uint32_t *last_key, uint32_t key)
{
	bool same = *last_key == key;

	*last_key = key;
	return same;
}

/* The WQE's only data segment, if it is inline or the cached key covers it; otherwise NULL. */
static ALWAYS_INLINE char *cached_sge(struct requester *requester, struct wqe_cursor cursor,
				      uint8_t flags, uint32_t *length)
{
	const struct arbel_data_seg *seg = (const void *)cursor.at;
	struct key_cache *cache = &requester->local_cache;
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
	if (unlikely(!key_cache_is_current(cache, self.map.tables, requester->shared, key))) {
		if (repeats(&requester->last_lkey, key))
			key_cache_fill(cache, &self, requester->shared, key, iova);
		return NULL;
	}
	return likely(key_cache_covers(cache, local_access(flags), iova, *length)) ?
		       key_cache_pointer(cache, iova) :
		       NULL;
}

/* Under the responder lock, as are the next three. */
static ALWAYS_INLINE bool peer_key_is_cached(struct requester *requester, struct peer *peer,
					     struct key_cache *cache, uint32_t *last_key,
					     uint32_t key, uint8_t access, uint64_t iova,
					     uint32_t length)
{
	if (likely(key_cache_is_current(cache, peer->map.tables, requester->to.qp, key)))
		return key_cache_covers(cache, access, iova, length);
	if (repeats(last_key, key))
		key_cache_fill(cache, peer, requester->to.qp, key, iova);
	return false;
}

/* Takes a receive. Gives its first buffer, if that holds the message and its key is cached; or
 * NULL. */
static ALWAYS_INLINE char *cached_receive(struct requester *requester, struct peer *peer,
					  struct qp_context *qp, uint32_t length)
{
	struct key_cache *cache = &requester->receive_cache;
	struct scatter_list list;
	uint64_t iova;

	if (unlikely(!split_copy_is_over(peer, qp) || receive_hold(peer, qp) != ANSWER_DONE))
		return NULL;
	list = receive_scatter_list(peer, qp);
	if (unlikely(!list.first || !list.count || list.pd != qp->pd ||
		     be32toh(load_relaxed(&list.first->byte_count)) < length))
		return NULL;
	iova = be64toh(load_relaxed(&list.first->addr));
	return likely(peer_key_is_cached(requester, peer, cache, &requester->last_receive_key,
					 be32toh(load_relaxed(&list.first->lkey)),
					 ACCESS_LOCAL_WRITE, iova, length)) ?
		       key_cache_pointer(cache, iova) :
		       NULL;
}

/* ANSWER_BUSY for whatever needs more thought. */
static ALWAYS_INLINE enum answer receive_by_cache(struct requester *requester, struct peer *peer,
						  struct qp_context *qp,
						  const struct request *request, char *data)
{
	char *mapped = cached_receive(requester, peer, qp, request->length);

	if (unlikely(!mapped) || !copy_mapped(peer, mapped, data, request->length, TO_PEER))
		return ANSWER_BUSY;
	return complete_receive(peer, qp, request, NULL, NULL);
}

/* False, with nothing changed, for whatever needs more thought. */
static ALWAYS_INLINE bool access_by_cache(struct requester *requester, struct peer *peer,
					  struct qp_context *qp, const struct request *request,
					  char *data)
{
	const struct operation *operation = operation_of(request->opcode);
	struct key_cache *cache = &requester->remote_cache;
	char *mapped;

	if (unlikely(!(qp->access & operation->access) ||
		     !peer_key_is_cached(requester, peer, cache, &requester->last_rkey,
					 request->key, operation->access, request->address,
					 request->length)))
		return false;
	mapped = key_cache_pointer(cache, request->address);
	if (operation->flags & OP_ATOMIC)
		return likely(request->length == sizeof(uint64_t)) &&
		       likely((request->address | (uintptr_t)mapped) % sizeof(uint64_t) == 0) &&
		       likely(change_word(peer, cache->sync, request, mapped, data) == ANSWER_DONE);
	if (operation->flags & OP_READ)
		return copy_mapped(peer, mapped, data, request->length, FROM_PEER);
	return likely(!cache->sync) &&
	       copy_mapped(peer, mapped, data, request->length, TO_PEER_IN_ORDER);
}

/* A short request on RC, through the keys that the last ones used. */
static ALWAYS_INLINE bool send_by_cache(struct requester *requester, struct peer *peer,
					struct wqe_link link, fast_path_fn *otherwise)
{
	bool signaled, is_send = operation_of(link.opcode)->flags & OP_SEND;
	struct qp_context *qp = requester->to.qp;
	struct wqe_cursor cursor;
	struct request request;
	enum answer answer;
	char *data;

	if (is_send && requester->send_misses++ % SENDS_PER_ROUND >= SENDS_THAT_TRY)
		return otherwise(requester, link.units);
	if (unlikely(requester->base.transport != TRANSPORT_RC ||
		     wqe_read_header(requester, requester->completed, link, false, &cursor,
				     &request, &signaled) ||
		     cursor.at == cursor.end))
		return otherwise(requester, link.units);
	data = cached_sge(requester, cursor, operation_of(link.opcode)->flags, &request.length);
	request.span = request.length;
	peer_enter(peer);
	if (unlikely(!data || !peer_try_lock(peer, &qp->responder)))
		return otherwise(requester, link.units);
	if (unlikely(!expects(qp, &request) || qp->inline_end || qp->counted))
		answer = ANSWER_BUSY;
	else if (is_send)
		answer = receive_by_cache(requester, peer, qp, &request, data);
	else
		answer = likely(access_by_cache(requester, peer, qp, &request, data)) ?
				 ANSWER_DONE :
				 ANSWER_BUSY;
	answer = end_response(peer, qp, &request, answer);
	if (unlikely(answer == ANSWER_BUSY))
		return otherwise(requester, link.units);
	if (is_send)
		requester->send_misses = 0;
	return conclude(requester, &request, signaled, answer);
}

/*
 * Hot, so that the linker keeps them together wherever other code moves. With a copy for our own
 * QPs, neither has to ask at each store whether it needs a permit.
 */
#define BY_CACHE(name, opcode)                                                                     \
	static __attribute__((noinline)) bool own_##name(struct requester *requester,              \
							 uint8_t units)                            \
	{                                                                                          \
		return send_by_cache(requester, &self, (struct wqe_link){ opcode, units },         \
				     whole_##name);                                                \
	}                                                                                          \
	static __attribute__((hot)) bool cached_##name(struct requester *requester, uint8_t units) \
	{                                                                                          \
		struct peer *peer = requester->to.peer;                                            \
                                                                                                   \
		if (unlikely(peer == &self))                                                       \
			return own_##name(requester, units);                                       \
		return send_by_cache(requester, peer, (struct wqe_link){ opcode, units },          \
				     whole_##name);                                                \
	}

BY_CACHE(send, ARBEL_OP_SEND)
BY_CACHE(send_imm, ARBEL_OP_SEND_IMM)
BY_CACHE(write, ARBEL_OP_WRITE)
BY_CACHE(read, ARBEL_OP_READ)
BY_CACHE(compare_swap, ARBEL_OP_COMPARE_SWAP)
BY_CACHE(fetch_add, ARBEL_OP_FETCH_ADD)

fast_path_fn *const fast_paths[ARBEL_OP_COUNT] = {
	[ARBEL_OP_SEND] = cached_send,
	[ARBEL_OP_SEND_IMM] = cached_send_imm,
	[ARBEL_OP_WRITE] = cached_write,
	[ARBEL_OP_WRITE_IMM] = whole_write_imm, /* takes a receive and a remote key */
	[ARBEL_OP_READ] = cached_read,
	[ARBEL_OP_COMPARE_SWAP] = cached_compare_swap,
	[ARBEL_OP_FETCH_ADD] = cached_fetch_add,
};
