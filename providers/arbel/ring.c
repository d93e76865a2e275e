// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "providers/arbel/pd.h"

static const struct {
	enum arbel_record_type records[ARBEL_GROUP_COUNT];
	int access;
	uint32_t mr_attrs;
} kinds[] = {
	[ARBEL_RING_CQ] = { .records = { ARBEL_RECORD_CQ_ARM, ARBEL_RECORD_CQ_CONSUMER },
			    .access = IBV_ACCESS_LOCAL_WRITE,
			    .mr_attrs = ARBEL_MR_DMA_SYNC },
	[ARBEL_RING_QP] = { .records = { ARBEL_RECORD_SQ, ARBEL_RECORD_RQ } },
	[ARBEL_RING_SRQ] = { .records = { ARBEL_RECORD_FREE, ARBEL_RECORD_SRQ } },
};

void *arbel_alloc_lines(size_t size)
{
	void *lines = aligned_alloc(CACHE_LINE, ALIGN_UP(size, CACHE_LINE));

	return lines ? memset(lines, 0, size) : NULL;
}

void *arbel_alloc_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (ibv_dontfork_range(pages, size)) {
		munmap(pages, size);
		return NULL;
	}
	return pages;
}

void arbel_free_pages(void *pages, size_t size)
{
	ibv_dofork_range(pages, size);
	munmap(pages, size);
}

int arbel_buffer_alloc(struct arbel_buffer *buffer, struct ibv_pd *pd, enum arbel_ring_kind kind,
		       size_t size)
{
	int error;

	/* A QP with two empty queues still needs a key. */
	buffer->size = max_u64(size, 1);
	buffer->address = arbel_alloc_pages(buffer->size);
	if (!buffer->address)
		return ENOMEM;
	error = arbel_register(&buffer->mr, pd, buffer->address, buffer->size, 0,
			       kinds[kind].access, kinds[kind].mr_attrs);
	if (error)
		arbel_free_pages(buffer->address, buffer->size);
	return error;
}

void arbel_buffer_free(struct arbel_buffer *buffer)
{
	/* Pages that the device may still reach must not be reused. */
	if (!ibv_cmd_dereg_mr(&buffer->mr))
		arbel_free_pages(buffer->address, buffer->size);
}

int arbel_ring_prepare(struct arbel_ring *ring, struct arbel_context *context, struct ibv_pd *pd,
		       enum arbel_ring_kind kind, size_t size)
{
	static const uint32_t never;
	int error;

	ring->owner = arbel_current_owner();
	if (!ring->owner)
		return ENOMEM;
	if (arbel_has(context, ARBEL_CAP_DEVICE_RINGS))
		return 0;
	error = arbel_buffer_alloc(&ring->own, pd, kind, size);
	if (error)
		return error;
	ring->buffer = ring->own.address;
	ring->attention = &never;

	for (int group = 0; group < ARBEL_GROUP_COUNT; group++) {
		if (kinds[kind].records[group] == ARBEL_RECORD_FREE)
			continue;
		ring->record[group] =
			arbel_dbrec_alloc(&context->records, group, &ring->record_index[group]);
		if (!ring->record[group]) {
			arbel_ring_release(ring, context);
			return ENOMEM;
		}
	}
	return 0;
}

static void name_records(struct arbel_ring *ring, enum arbel_ring_kind kind, uint32_t number)
{
	for (int group = 0; group < ARBEL_GROUP_COUNT; group++) {
		uint32_t name = FIELD_PREP(ARBEL_RECORD_NUMBER, number) |
				FIELD_PREP(ARBEL_RECORD_TYPE, kinds[kind].records[group]);

		if (ring->record[group])
			store_release(&ring->record[group]->word[1], htobe32(name));
	}
}

void arbel_ring_attach(struct arbel_ring *ring, enum arbel_ring_kind kind, uint32_t number,
		       const struct arbel_ring_resp *resp)
{
	struct arbel_queue_records *records = u64_to_ptr(resp->records);

	ring->token = resp->token;
	if (arbel_ring_is_own(ring)) {
		name_records(ring, kind, number);
		return;
	}
	ring->buffer = u64_to_ptr(resp->buffer);
	ring->record[ARBEL_GROUP_LOW] = &records->low;
	ring->record[ARBEL_GROUP_HIGH] = &records->high;
	ring->attention = &records->attention;
}

void arbel_ring_release(struct arbel_ring *ring, struct arbel_context *context)
{
	if (!arbel_ring_is_own(ring))
		return;
	for (int group = 0; group < ARBEL_GROUP_COUNT; group++)
		if (ring->record[group])
			arbel_dbrec_free(&context->records, ring->record_index[group]);
	arbel_buffer_free(&ring->own);
}
