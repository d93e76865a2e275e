/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/device/piece.h"

#include "softhca/memory/fault.h"
#include "softhca/memory/guarded.h"
#include "softhca/memory/reach.h"

uint8_t piece_page_in(struct requester *requester, const struct piece *piece, uint32_t span,
		      uint8_t operation_flags, const struct turn *turn)
{
	const struct page_access access = {
		.region = region_of_key(self.map.tables, piece->key),
		.address = (uintptr_t)piece->data,
		.length = span,
		.ahead = piece->length,
		.kind = operation_flags & OP_OUTBOUND ? ARBEL_FAULT_LOCAL_READ :
							ARBEL_FAULT_LOCAL_WRITE,
	};
	/* A fragment that has been answered cannot wait: it must not be sent twice. */
	enum answer answer = turn->reply ? ANSWER_DONE :
					   fault_unless_present(&self, requester->shared,
								SIDE_REQUESTER, access);

	if (answer == ANSWER_DONE)
		return ARBEL_SYNDROME_NONE;
	return answer == ANSWER_ACCESS_ERROR ? ARBEL_SYNDROME_LOCAL_PROTECTION : SYNDROME_AGAIN;
}

static uint8_t copy_on_demand(char *to, const struct piece *piece)
{
	bool copied;

	if (!reach_begin_copy(&self))
		return SYNDROME_AGAIN;
	copied = guarded_copy(to, piece->data, piece->length);
	reach_end_copy(&self);
	return copied ? ARBEL_SYNDROME_NONE : ARBEL_SYNDROME_LOCAL_PROTECTION;
}

uint8_t piece_gather(struct requester *requester, const struct work *work, char *to,
		     const struct turn *turn)
{
	uint8_t syndrome = ARBEL_SYNDROME_NONE;

	for (const struct piece *piece = work->pieces;
	     piece < work->pieces + work->count && !syndrome; to += piece++->length) {
		if (likely(!piece->on_demand))
			memcpy(to, piece->data, piece->length);
		else
			syndrome = piece_page_in(requester, piece, piece->length, OP_SEND, turn) ?:
					   copy_on_demand(to, piece);
	}
	return syndrome;
}
