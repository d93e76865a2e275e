/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/transport/fast-path.h"

#include "softhca/transport/completer.h"
#include "softhca/transport/responder-inline.h"

static ALWAYS_INLINE bool finish(struct requester *requester, const struct request *request,
				 uint32_t signaled)
{
	completer_count(requester, request, true);
	if (!signaled) {
		completer_skip(requester, 1, request_packets(request));
		return true;
	}
	requester->base.psn = request_next_psn(request);
	return completer_write(requester, (struct send_status){ .opcode = request->opcode,
								.byte_count = request->length });
}

static ALWAYS_INLINE bool send_whole(struct requester *requester, struct peer *peer,
				     struct wqe_link link)
{
	bool is_send = operation_of(link.opcode)->flags & OP_SEND;
	struct request request;
	struct sge sge;
	uint32_t signaled;
	enum resp_status answer;

	if (unlikely(!wqe_read_simple(requester, requester->completed, link, &request, &sge,
				      &signaled) ||
		     sge.guarded || sge.length > FRAGMENT_SIZE) ||
	    !responder_lock(peer, requester->to.qp))
		return false;
	wqe_address(requester, &request);
	request.span = sge.length;
	request.source_key = sge.key;
	answer = respond_and_unlock(peer, requester->to.qp, &request, sge.data,
				    is_send ? &requester->receive_cache : &requester->remote_cache);
	if (likely(answer == RESP_DONE))
		return finish(requester, &request, signaled);
	if (resp_is_refusal(answer))
		requester->refusal = answer;
	return false;
}

/*
 * Hot, so that the linker keeps them together wherever other code moves. With a copy for our own
 * QPs, neither has to ask at each store whether it needs a permit.
 */
#define FAST_PATH(name, opcode)                                                                  \
	static __attribute__((noinline)) bool own_##name(struct requester *requester,            \
							 uint8_t units)                          \
	{                                                                                        \
		return send_whole(requester, &self, (struct wqe_link){ opcode, units });         \
	}                                                                                        \
	static __attribute__((hot)) bool fast_##name(struct requester *requester, uint8_t units) \
	{                                                                                        \
		struct peer *peer = requester->to.peer;                                          \
                                                                                                 \
		if (unlikely(peer == &self))                                                     \
			return own_##name(requester, units);                                     \
		return send_whole(requester, peer, (struct wqe_link){ opcode, units });          \
	}

FAST_PATH(send, ARBEL_OP_SEND)
FAST_PATH(send_imm, ARBEL_OP_SEND_IMM)
FAST_PATH(write, ARBEL_OP_WRITE)
FAST_PATH(write_imm, ARBEL_OP_WRITE_IMM)
FAST_PATH(read, ARBEL_OP_READ)
FAST_PATH(compare_swap, ARBEL_OP_COMPARE_SWAP)
FAST_PATH(fetch_add, ARBEL_OP_FETCH_ADD)

fast_path_fn *const fast_paths[ARBEL_OP_COUNT] = {
	[ARBEL_OP_SEND] = fast_send,	       [ARBEL_OP_SEND_IMM] = fast_send_imm,
	[ARBEL_OP_WRITE] = fast_write,	       [ARBEL_OP_WRITE_IMM] = fast_write_imm,
	[ARBEL_OP_READ] = fast_read,	       [ARBEL_OP_COMPARE_SWAP] = fast_compare_swap,
	[ARBEL_OP_FETCH_ADD] = fast_fetch_add,
};
