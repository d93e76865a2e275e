/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Reading a send WQE. It is read afresh for each fragment, since its keys hold
 * only for one turn of the requester lock. The program can write to the ring at
 * any time, so each field is loaded once and then checked.
 */
#ifndef SOFTHCA_DEVICE_WQE_H
#define SOFTHCA_DEVICE_WQE_H

#include <endian.h>
#include <string.h>

#include "softhca/device/requester.h"
#include "softhca/memory/region.h"

/* Not the card's: a key is closing, and the WQE must be read again later. */
#define SYNDROME_AGAIN 0xff

/* Checked local memory. */
struct piece {
	char *data;
	uint32_t length;
};

struct work {
	struct request request; /* its offset and span are not yet set */
	bool signaled;
	const struct arbel_ud_seg *datagram;
	unsigned int count;
	struct piece pieces[ARBEL_WQE_MAX_SIZE / ARBEL_WQE_UNIT];
};

static ALWAYS_INLINE uint8_t wqe_read_inline(const char *seg, const char *end, uint32_t byte_count,
					     struct work *work)
{
	char *data = (char *)seg + sizeof(struct arbel_inline_seg);
	uint32_t length = byte_count & ARBEL_INLINE_LENGTH;

	if (unlikely(work->count || length > end - data ||
		     !(operation_of(work->request.opcode)->flags & OP_OUTBOUND)))
		return ARBEL_SYNDROME_LOCAL_QP_OP;
	work->pieces[0] = (struct piece){ data, length };
	work->count = 1;
	work->request.length = length;
	return ARBEL_SYNDROME_NONE;
}

static ALWAYS_INLINE uint8_t wqe_read_data(const struct requester *requester, const char *at,
					   const char *end, uint8_t access, struct work *work)
{
	uint64_t total = 0;

	for (; at < end; at += sizeof(struct arbel_data_seg)) {
		const struct arbel_data_seg *seg = (const void *)at;
		uint32_t length = be32toh(load_relaxed(&seg->byte_count));
		uint32_t key = be32toh(load_relaxed(&seg->lkey));
		uint64_t address = be64toh(load_relaxed(&seg->addr));
		enum key_check check;

		if (length & ARBEL_INLINE)
			return wqe_read_inline(at, end, length, work);
		length = length ?: self.map.tables->zero_count_length;
		if (unlikely(!length))
			continue;
		check = region_check(region_of_key(self.map.tables, key), key, requester->user,
				     requester->shared->pd, access, &address, length);
		if (unlikely(check != KEY_GOOD))
			return check == KEY_BAD ? ARBEL_SYNDROME_LOCAL_PROTECTION : SYNDROME_AGAIN;
		work->pieces[work->count++] = (struct piece){ u64_to_ptr(address), length };
		total += length;
	}
	work->request.length = total;
	return unlikely(total > MAX_MESSAGE) ? ARBEL_SYNDROME_LOCAL_LENGTH : ARBEL_SYNDROME_NONE;
}

/* A WQE does not describe itself: the one before it does. */
struct wqe_link {
	uint8_t opcode;
	uint8_t units;
};

static ALWAYS_INLINE struct arbel_next_seg *wqe_at(const struct requester *requester,
						   uint32_t counter)
{
	return (void *)(requester->buffer + arbel_wqe_offset(&requester->queue, counter));
}

static ALWAYS_INLINE struct wqe_link wqe_link_in(const struct arbel_next_seg *seg)
{
	return (struct wqe_link){ be32toh(load_relaxed(&seg->nda_op)) & ARBEL_NEXT_OPCODE,
				  be32toh(load_relaxed(&seg->nds)) & ARBEL_NEXT_SIZE };
}

/* For mt25218; see wqe.c. */
struct wqe_link wqe_recover_link(const struct requester *requester);
void wqe_erase_link(const struct requester *requester);

static ALWAYS_INLINE struct wqe_link wqe_read_link(const struct requester *requester)
{
	struct wqe_link link = wqe_link_in(wqe_at(requester, requester->completed - 1));

	return likely(link.units) ? link : wqe_recover_link(requester);
}

/* Reads the oldest WQE that has not completed. Returns a syndrome. */
static ALWAYS_INLINE uint8_t wqe_read(const struct requester *requester, struct work *work)
{
	const struct arbel_queue_geometry *queue = &requester->queue;
	const struct wqe_link link = wqe_read_link(requester);
	const struct arbel_next_seg *control = wqe_at(requester, requester->completed);
	const char *at = (const char *)control;
	uint32_t size = link.units * ARBEL_WQE_UNIT;
	uint32_t flags = be32toh(load_relaxed(&control->flags));
	struct request *request = &work->request;
	const struct operation *operation;
	const char *end = at + size;
	uint8_t syndrome;

	*request = requester->base;
	request->opcode = link.opcode;
	request->solicited = flags & ARBEL_WQE_SOLICITED;
	work->signaled = flags & ARBEL_WQE_SIGNALED || requester->signal_all;
	work->count = 0;
	operation = operation_of(request->opcode);
	if (unlikely(!(operation->transports & BIT(request->transport)) ||
		     size > BIT(queue->shift)))
		return ARBEL_SYNDROME_LOCAL_QP_OP;
	if (operation->flags & OP_IMMEDIATE)
		request->immediate = load_relaxed(&control->immediate);

	/* Even the smallest stride holds these, so they can be read before the size is judged. */
	at += sizeof(*control);
	if (!(operation->flags & OP_SEND)) {
		const struct arbel_raddr_seg *remote = (const void *)at;

		request->address = be64toh(load_relaxed(&remote->addr));
		request->key = be32toh(load_relaxed(&remote->rkey));
		at += sizeof(*remote);
	} else if (request->transport == TRANSPORT_UD) {
		work->datagram = (const void *)at;
		at += sizeof(*work->datagram);
	}
	if (operation->flags & OP_ATOMIC) {
		const struct arbel_atomic_seg *atomic = (const void *)at;

		request->swap_add = be64toh(load_relaxed(&atomic->swap_add));
		request->compare = be64toh(load_relaxed(&atomic->compare));
		at += sizeof(*atomic);
	}
	if (unlikely(at > end))
		return ARBEL_SYNDROME_LOCAL_QP_OP;
	syndrome = wqe_read_data(requester, at, end,
				 operation->flags & OP_OUTBOUND ? 0 : ACCESS_LOCAL_WRITE, work);
	if (operation->flags & OP_ATOMIC && !syndrome &&
	    unlikely(work->count != 1 || request->length != sizeof(uint64_t)))
		return ARBEL_SYNDROME_LOCAL_LENGTH;
	return syndrome;
}

static inline void wqe_gather(const struct work *work, char *to)
{
	for (unsigned int i = 0; i < work->count; to += work->pieces[i++].length)
		memcpy(to, work->pieces[i].data, work->pieces[i].length);
}

#endif
