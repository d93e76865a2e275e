/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/transport/piece.h"

#include "softhca/memory/guarded.h"
#include "softhca/memory/notifier.h"
#include "softhca/transport/page-fault.h"

uint8_t piece_begin_access(struct requester *requester, const struct piece *piece, uint32_t span,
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
	enum answer answer = ANSWER_DONE;

	/* A fragment that has been answered cannot wait: it must not be sent twice. */
	if (!notifier_hold_changes() && !turn->reply)
		answer = ANSWER_BUSY;
	else if (!turn->reply || !(access.region->flags & REGION_ON_DEMAND))
		answer = fault_unless_present(&self, requester->shared, SIDE_REQUESTER, access);
	if (answer == ANSWER_DONE)
		return ARBEL_SYNDROME_NONE;
	piece_end_access();
	return answer == ANSWER_ACCESS_ERROR ? ARBEL_SYNDROME_LOCAL_PROTECTION : SYNDROME_AGAIN;
}

void piece_end_access(void)
{
	notifier_allow_changes();
}

/* Copies between the start of the piece and `data`, if that is given. */
static uint8_t copy_part(struct requester *requester, const struct piece *piece, uint32_t span,
			 uint8_t flags, char *data, const struct turn *turn)
{
	char *to = flags & OP_OUTBOUND ? data : piece->data;
	const char *from = flags & OP_OUTBOUND ? piece->data : data;
	uint8_t syndrome;

	if (likely(!piece->guarded)) {
		if (data)
			memcpy(to, from, span);
		return ARBEL_SYNDROME_NONE;
	}
	syndrome = piece_begin_access(requester, piece, span, flags, turn);
	if (syndrome)
		return syndrome;
	if (data && !guarded_copy(to, from, span))
		syndrome = ARBEL_SYNDROME_LOCAL_PROTECTION;
	piece_end_access();
	return syndrome;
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
		if (span)
			syndrome = copy_part(requester, &piece, span, flags,
					     data ? (char *)data + done : NULL, turn);
		done += span;
	}
	return syndrome;
}
