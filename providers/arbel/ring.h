/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The buffer and doorbell records of a CQ, QP or SRQ. Either the device allocates
 * them (ARBEL_CAP_DEVICE_RINGS) or we do; past creation, few callers care which.
 */
#ifndef ARBEL_RING_H
#define ARBEL_RING_H

#include <endian.h>

#include "providers/arbel/context.h"

enum arbel_ring_kind {
	ARBEL_RING_CQ,
	ARBEL_RING_QP,
	ARBEL_RING_SRQ,
};

/* Pages that the provider allocated, in an MR whose I/O virtual address is 0. */
struct arbel_buffer {
	void *address;
	size_t size;
	struct verbs_mr mr;
};

struct arbel_ring {
	char *buffer;
	union arbel_doorbell *record[ARBEL_GROUP_COUNT];
	const uint32_t *attention; /* nonzero if the device has work for a poller to do */
	const struct arbel_owner *owner; /* not the context's: a child may make queues */
	uint64_t token; /* names the queue in arbel_doorbell_calls */
	/* Zero when the device allocates. */
	uint32_t record_index[ARBEL_GROUP_COUNT];
	struct arbel_buffer own;
};

/* Zeroed whole cache lines, so that no two queues share one. Release with free(). */
void *arbel_alloc_lines(size_t size);

/* Zeroed whole pages, which stay with the parent when a program that asked for that forks. */
void *arbel_alloc_pages(size_t size);
void arbel_free_pages(void *pages, size_t size);

int arbel_buffer_alloc(struct arbel_buffer *buffer, struct ibv_pd *pd, enum arbel_ring_kind kind,
		       size_t size);
void arbel_buffer_free(struct arbel_buffer *buffer);

/* Before the create command: allocates whatever the device will not. */
int arbel_ring_prepare(struct arbel_ring *ring, struct arbel_context *context, struct ibv_pd *pd,
		       enum arbel_ring_kind kind, size_t size);
/* After the command: takes the device's memory, or puts the queue's number in our records. */
void arbel_ring_attach(struct arbel_ring *ring, enum arbel_ring_kind kind, uint32_t number,
		       const struct arbel_ring_resp *resp);
void arbel_ring_release(struct arbel_ring *ring, struct arbel_context *context);

static inline bool arbel_ring_is_own(const struct arbel_ring *ring)
{
	return ring->own.address;
}

/*
 * Publishes a counter, and with it the entries that it covers. The barrier serves
 * a card; the release pairs with the acquire of a device that runs on a CPU.
 */
static ALWAYS_INLINE void arbel_ring_publish(struct arbel_ring *ring, enum arbel_dbrec_group group,
					     uint32_t counter)
{
	udma_to_device_barrier();
	store_release(&ring->record[group]->word[0], htobe32(counter));
}

static ALWAYS_INLINE bool arbel_ring_wants_attention(const struct arbel_ring *ring)
{
	/* Only a hint to call the device, which does its own ordering. */
	return unlikely(load_acquire(ring->attention));
}

#endif
