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

static uint8_t copy_part(void *to, const void *from, const struct piece *piece, uint32_t span)
{
	bool copied;

	if (likely(!piece->on_demand)) {
		memcpy(to, from, span);
		return ARBEL_SYNDROME_NONE;
	}
	if (!reach_begin_copy(&self))
		return SYNDROME_AGAIN;
	copied = guarded_copy(to, from, span);
	reach_end_copy(&self);
	return copied ? ARBEL_SYNDROME_NONE : ARBEL_SYNDROME_LOCAL_PROTECTION;
}

uint8_t piece_copy(struct requester *requester, const struct work *work, uint32_t offset,
		   uint32_t length, void *data, const struct turn *turn)
{
	uint8_t flags = operation_of(work->request.opcode)->flags;
	uint8_t syndrome = ARBEL_SYNDROME_NONE;

	for (unsigned int i = 0, done = 0; i < work->count && done < length && !syndrome; i++) {
		struct piece piece = work->pieces[i];
		uint32_t skipped = min_u64(offset, piece.length);
		uint32_t span = min_u64(piece.length - skipped, length - done);

		offset -= skipped;
		piece.data += skipped;
		piece.length -= skipped;
		if (span && unlikely(piece.on_demand))
			syndrome = piece_page_in(requester, &piece, span, flags, turn);
		if (span && data && !syndrome)
			syndrome =
				flags & OP_OUTBOUND ?
					copy_part((char *)data + done, piece.data, &piece, span) :
					copy_part(piece.data, (char *)data + done, &piece, span);
		done += span;
	}
	return syndrome;
}
