/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * On mt25218 a queue's buffer and doorbell records are the program's memory, named
 * as ib_mthca's ABI names them. Under the device lock.
 */
#ifndef SOFTHCA_UVERBS_HOST_RING_H
#define SOFTHCA_UVERBS_HOST_RING_H

#include "softhca/base/object.h"
#include "softhca/queue/ring.h"

#define RECORD_TABLE_SIZE (256u << 10)

struct record_name {
	uint64_t page;
	uint32_t index;
};

/* An SRQ has no low record, and a resized CQ keeps its own. */
struct ring_name {
	uint32_t lkey, pdn;
	const struct record_name *low, *high;
};

/* Fills in where the ring is, and how much room it has. On `soft`, leaves it empty. */
int host_ring_find(struct context *context, const struct ring_name *name, struct ring *ring);

/* Maps the context's UAR. Returns 0 or an errno. */
int host_ring_map_uar(struct context *context, int protection, void **address);

/* Lets go of the pages that the context has pinned. */
void host_rings_close(struct context *context);

#endif
